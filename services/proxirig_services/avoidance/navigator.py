"""The default avoidance: an obstacle map, A* on a cost map, and a local planner that can always
stop within the free space that the rays have covered."""

import cmath
import math
from typing import Annotated

import numpy as np
from msgspec import Meta, field
from msgspec.structs import replace

from proxirig.bus.avoidance import Avoidance, Inputs
from proxirig.bus.messages import Desired, Fence, Outline, Plan, Point, Ranges, Readings
from proxirig.bus.service import Outputs, every, on
from proxirig.rig.config import Rig, RigFile
from proxirig.settings import Settings
from proxirig.world.margins import planning_radius
from proxirig.world.outline import depth_inside
from proxirig.world.poses import wrap
from proxirig.world.robot import clamp
from proxirig_services.avoidance.free_space import FreeSpace
from proxirig_services.avoidance.geometry import BodyFrame, Places, RayGeometry, points
from proxirig_services.avoidance.global_planner import GlobalPlanner, RouteState
from proxirig_services.avoidance.local_planner import LocalPlanner
from proxirig_services.avoidance.near_echoes import EchoState, NearEchoes
from proxirig_services.avoidance.obstacle_map import NearbyObstacles, ObstacleMap
from proxirig_services.avoidance.sweep import SweepController, SweepState
from proxirig_services.avoidance.thin_walls import DetectorState, ThinWallDetector
from proxirig_services.avoidance.wall_ends import WallEndState

DOCKING = 3.0  # per second: speed for each metre left
AIMED, ASKEW = 0.7, 1.5  # rad off the aim: full speed up to the first, none from the second
MAX_LEAD = 1.2  # rad by which a person's course may run ahead of the robot's heading
FENCE_TIME = 1.0  # seconds of driving that it keeps within the fence
MAP_LIFETIME = 600.0  # seconds at rest, after which the map is dropped
WARY = 0.45  # reaches a second, after an echo that nothing explains
PASSED = 0.8  # radii from its trail: a wall's end so near has been seen from many sides
TRAIL = 600  # past positions that are kept, half a radius apart


# The table may still hold the settings of another avoidance.
class NavigatorSettings(Settings, frozen=True, forbid_unknown_fields=False):
    # How hard it looks for thin walls. By default 1 up to the default speed limit, 0 from twice it.
    caution: Annotated[float, Meta(ge=0, le=1)] | None = None


class NavigatorState(Inputs, rename={"sweep": "gaze", "route": "journey"}):
    fence: Outline | None = None
    task: str | None = None
    obstacles: ObstacleMap = field(default_factory=ObstacleMap)
    trail: Places = field(default_factory=lambda: np.empty(0, complex))
    floor: FreeSpace = field(default_factory=FreeSpace)
    readings: Readings | None = None
    detector: DetectorState = field(default_factory=DetectorState)
    echoes: EchoState = field(default_factory=EchoState)
    sweep: SweepState = field(default_factory=SweepState)
    route: RouteState | None = None
    bearing: float | None = None  # the centre of the sweep
    velocity: Point = (0.0, 0.0)  # the last command
    wheels: Point = (0.0, 0.0)  # the speeds that they should have reached by now
    steered_at: float = -math.inf  # the time of the ranges behind it


class Navigator(Avoidance):
    state: NavigatorState

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.state = NavigatorState()
        caution = rig.settings("avoidance", NavigatorSettings).caution
        if caution is None:
            caution = min(1.0, max(0.0, 2 - rig.file.max_speed / RigFile().max_speed))
        self._chassis = chassis = replace(rig.chassis(), radius=planning_radius(rig.robot))
        self._rays = RayGeometry(rig.robot, chassis.max_speed)
        self._local = LocalPlanner(self._rays, chassis, caution)
        self._sweep = SweepController(self._rays, chassis, caution)
        self._detector = ThinWallDetector(rig.robot, caution)
        self._echoes = NearEchoes(rig.robot)
        self._global = GlobalPlanner(chassis.radius, math.pi / chassis.max_turn_rate, caution)

    @on(Fence)
    def take_fence(self, fence: Fence, now: float) -> None:
        self.state.fence = fence.outline

    @on(Readings)
    def take_readings(self, readings: Readings, now: float) -> None:
        self.state.readings = readings

    def take_ranges(self, ranges: Ranges, now: float) -> Outputs:
        # At rest too, so that it knows the background before the robot moves.
        self._detector.measure(self.state.detector, self.state.readings, ranges)
        return super().take_ranges(ranges, now)

    @every(0.5)
    def publish_plan(self, now: float) -> Outputs:
        state = self.state
        if state.task and now - state.steered_at < 0.5:
            route = state.route
            yield Plan(
                t=now,
                task=state.task,
                path=points(route.path[::-2][::-1]) if route else (),
                obstacles=points(state.obstacles.places),
                unreachable=bool(route and route.unreachable),
            )

    def steer(self, desired: Desired, ranges: Ranges) -> Point:
        if not desired.pose:
            return 0.0, desired.omega  # it cannot tell which floor it has seen
        x, y, theta = desired.pose
        if desired.task != self.state.task:
            self._begin_task(desired, ranges, complex(x, y))
        state = self.state
        if ranges.t != state.steered_at:
            seconds, state.steered_at = min(abs(ranges.t - state.steered_at), 0.1), ranges.t
            v, omega = (one * (ranges.t - desired.t) for one in self._mean_velocity(seconds))
            here = complex(x, y) + cmath.rect(v, theta + omega / 2)
            frame = BodyFrame(here, cmath.rect(1, theta + omega))
            state.velocity = self._step(desired, ranges, frame, seconds)
        return state.velocity

    def _begin_task(self, desired: Desired, ranges: Ranges, here: complex) -> None:
        """The map is kept, to plan by. Anything may have been moved, so free space is not."""
        old, radius = self.state, self._chassis.radius
        self.state = state = NavigatorState(desired, ranges, old.fence, desired.task)
        state.readings = old.readings
        ends = WallEndState(usual_hazard=old.detector.ends.usual_hazard)
        state.detector = replace(old.detector, undecided=[], ends=ends)
        # With no tracker, a drive with no goal may have been mapped in the odometry's own frame.
        same_frame = self.rig.file.tracked or old.route
        if same_frame and abs(ranges.t - old.steered_at) < MAP_LIFETIME:
            state.obstacles = old.obstacles
            state.obstacles.carry_over(here, radius)
            # If the robot has been carried, somebody has been in the arena.
            if len(old.trail) and abs(here - old.trail[-1]) < 2 * radius:
                state.trail = old.trail

    def _mean_velocity(self, seconds: float) -> Point:
        """Over these last seconds, in which the motors followed the command."""
        state = self.state
        before, told = state.wheels, self._chassis.wheel_speeds(*state.velocity)
        left, right = self._chassis.speed_gains(before, told, seconds)
        state.wheels = before[0] + left, before[1] + right
        return self._chassis.velocity(before[0] + left / 2, before[1] + right / 2)

    def _step(self, desired: Desired, ranges: Ranges, frame: BodyFrame, seconds: float) -> Point:
        state, here = self.state, frame.here
        found = self._update_maps(desired, ranges, frame, seconds)
        near = state.obstacles.around(here, self._local.range)
        if not desired.goal:
            state.route = None
            return self._follow_manual(desired, frame, near, seconds)
        if not state.route or state.route.goal != desired.goal:
            state.route = RouteState(desired.goal, (here.real, here.imag), ranges.t)
        self._global.check_path(state.route, found)
        target = self._global.look_ahead_point(
            state.route, state.obstacles, state.trail, state.fence, here, ranges.t
        )
        if target is None or state.route.unreachable:
            looking = state.route.failures and not state.route.unreachable
            return 0.0, self._chassis.max_turn_rate / 4 if looking else 0.0
        aim, left = cmath.phase(target - here), abs(complex(*desired.goal) - here)
        if left > 2 * self._chassis.radius:
            aim = self._local.aim(aim, aim if state.bearing is None else state.bearing, near)
        state.bearing = aim
        return self._drive(aim, DOCKING * left, frame, near, seconds)

    def _update_maps(
        self, desired: Desired, ranges: Ranges, frame: BodyFrame, seconds: float
    ) -> list[complex]:
        """Returns the obstacles that are new."""
        state = self.state
        state.floor.observe(self._rays, frame, ranges)
        found = state.obstacles.observe(self._rays, frame, ranges)
        if not len(state.trail) or abs(frame.here - state.trail[-1]) > self._chassis.radius / 2:
            state.trail = np.append(state.trail[-TRAIL:], frame.here)
        if state.readings and state.bearing is not None:
            sign = -1 if desired.v < 0 else 1
            travel, course = cmath.rect(sign, state.bearing), self._course(sign, frame, seconds)
            for end in self._detector.detect(
                state.detector,
                state.readings,
                ranges,
                frame,
                travel,
                course,
                state.obstacles,
                by_hand=not desired.goal,
            ):
                state.obstacles.add(end)
                found.append(end.place)
            mapped = state.obstacles.places
            self._echoes.observe(state.echoes, state.readings, frame, travel, mapped)
        return found

    def _course(self, sign: float, frame: BodyFrame, seconds: float) -> complex:
        """The direction in which it will be moving at the next reading."""
        omega = self._chassis.velocity(*self.state.wheels)[1]
        return sign * frame.facing * cmath.rect(1, omega * seconds)

    def _follow_manual(
        self, desired: Desired, frame: BodyFrame, near: NearbyObstacles, seconds: float
    ) -> Point:
        """It keeps to the course asked for, and stops short of obstacles rather than go round."""
        state, heading = self.state, cmath.phase(frame.facing)
        if not desired.v:
            state.bearing = None
            return 0.0, desired.omega
        lead = 0.0 if state.bearing is None else wrap(state.bearing - heading)
        state.bearing = heading + clamp(lead + desired.omega * seconds, MAX_LEAD)
        return self._drive(state.bearing, desired.v, frame, near, seconds, desired.omega)

    def _drive(
        self,
        aim: float,
        v: float,
        frame: BodyFrame,
        near: NearbyObstacles,
        seconds: float,
        omega: float = 0.0,
    ) -> Point:
        """Face `aim`, and go at up to `v`, which is negative to reverse."""
        state, local, sign = self.state, self._local, math.copysign(1, v)
        present, travel = self._chassis.velocity(*state.wheels), cmath.rect(sign, aim)
        seen = local.seen_ahead(state.floor, frame.here, travel, state.steered_at)
        slalom = self._needs_slalom(frame.here, travel)
        gait = self._sweep.slalom if slalom else self._sweep.scan
        sweeping = slalom or seen < math.inf
        self._sweep.set_width(state.sweep, gait.width if sweeping else 0.0, seen == 0, seconds)
        error = wrap(aim - cmath.phase(frame.facing))
        omega += self._sweep.turn(state.sweep, gait, error, present[1] - omega, seconds)
        course = self._course(sign, frame, seconds)
        share = self._detector.speed_share(state.detector, gait.speed) if slalom else 1.0
        speed = min(
            0.0 if state.detector.suspects(course) else abs(v),
            local.safe_speed(near, course, present[1], travel, seen),
            share * gait.speed if sweeping else math.inf,
            WARY * self._rays.reach if state.echoes.warned_at else math.inf,
            self._fence_speed(frame.here, course),
        )
        askew = abs(error) - state.sweep.width
        speed *= max(0.0, min(1.0, (ASKEW - askew) / (ASKEW - AIMED)))
        return local.within_limits((sign * speed, omega), present, seconds)

    def _needs_slalom(self, here: complex, travel: complex) -> bool:
        """On its way to a goal, wherever it has not been before. A person can see thin walls."""
        route, radius = self.state.route, self._chassis.radius
        if not route or self._sweep.slalom == self._sweep.scan:
            return False
        ahead = here + travel * min(radius, 2 * abs(complex(*route.goal) - here))
        return bool(np.abs(self.state.trail - ahead).min() > PASSED * radius)

    def _fence_speed(self, here: complex, course: complex) -> float:
        """A speed at which the gateway will see no need to stop the robot."""
        if not (fence := self.state.fence):
            return math.inf
        depth, ahead = (
            depth_inside(fence, place.real, place.imag)
            for place in (here, here + course * self._chassis.max_speed * FENCE_TIME)
        )
        if ahead >= min(depth, 0.0):
            return math.inf
        return self._chassis.max_speed * max(depth - 0.01, 0.0) / (max(depth, 0.0) - ahead)
