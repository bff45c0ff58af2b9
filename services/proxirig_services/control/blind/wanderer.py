"""The state machine of the wander with no pose.

It scans, steps clear of any wall, and seeks one if it sees none. It approaches the nearest, and
learns its sensors' curves there. Then it explores by straight legs and turns on the spot.
"""

import math
from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Floats, Ints
from proxirig.bus.messages import Mode, Point, Readings
from proxirig.calibration.coverage import CELLS
from proxirig.world.poses import wrap
from proxirig_services.control.blind.approach import Approach
from proxirig_services.control.blind.clearance import ClearanceMap
from proxirig_services.control.blind.curves import ProximityCurves, learn_curves, threshold_curves
from proxirig_services.control.blind.exploration import Exploration
from proxirig_services.control.blind.geometry import FORWARD, WanderGeometry
from proxirig_services.control.blind.moves import Leg, Step, Turn
from proxirig_services.control.blind.panorama import Panorama, Scan
from proxirig_services.control.ending import COVERED, TIME_UP, EndOfTask

ENOUGH, SHORTEST_DRIVE = 0.9, 180.0  # the pen's solver needs two halves that each suffice
MAX_APPROACHES, MAX_SEARCHES = 4, 6
REVISIT_PERIOD, LARGE_RESERVE = 25.0, 0.1  # seconds of exploring, and reaches
SEEK_SPEED = 0.08  # m/s
WHEEL_TIMEOUT, STUCK_TIMEOUT = 2.0, 60.0  # seconds
SETTLING = 0.5  # seconds that it stands at the end, so that the drive's last pose is where it stays
COUNT_PERIOD = 0.2  # seconds between updates of the coverage

Primitive = Turn | Step | Leg | Approach
# What the queued moves are for, and so what follows them.
Phase = Literal["scan", "reposition", "approach", "learn", "explore"]


class BlindWanderer(Struct, tag=True):
    mode: ClassVar[Mode] = "calibration"
    goal: ClassVar[None] = None

    began: float
    seconds: float
    seed: int = 0
    earlier: float = 0.0  # seconds that an interrupted drive has contributed

    stopped_at: float | None = None
    heading: float = 0.0  # by odometry, unwrapped
    recent: list[list[float]] = field(default_factory=list)  # the last levels, for a median filter
    stage: Phase = "scan"
    moves: list[Primitive] = field(default_factory=lambda: [Turn(math.tau)])
    scan: Scan = field(default_factory=Scan)
    group: int | None = None  # which of the geometry's groups guides it
    wall: float = 0.0  # the bearing of the nearest wall at the last scan that saw one
    steps: int = 0  # away from the walls, for this approach
    approach: Approach | None = None
    approaches: int = 0
    searches: int = 0
    learnt_at: float = 0.0
    curves: ProximityCurves | None = None
    free: ClearanceMap = field(default_factory=ClearanceMap)
    exploration: Exploration | None = None
    counted_at: float = -math.inf
    command: Point = (0.0, 0.0)
    obeyed_at: float | None = None  # when the wheels last moved as they were told
    advanced_at: float | None = None  # when a leg last got anywhere

    def observe(
        self,
        geometry: WanderGeometry,
        readings: Readings,
        ahead: float,
        turn: float,
        seconds: float,
    ) -> None:
        """Takes a reading, and the odometry over the `seconds` since the one before."""
        self.free.move(ahead, turn, self.heading + turn / 2)
        self.heading += turn
        v, omega = self.command
        if self.obeyed_at is None or not (v or omega) or (v * ahead > 0 if v else omega * turn > 0):
            self.obeyed_at = readings.t
        self.recent = [*self.recent[-2:], geometry.levels(readings.values).tolist()]
        levels, group = self._levels(), self._guides(geometry)
        # The filter and the sensor's own period both delay a reading.
        aim = self.heading - turn * (1 + geometry.period(group) / 2 / max(seconds, 1e-3))
        match self.moves[0] if self.moves else None:
            case Turn() if self.stage in ("scan", "learn"):
                self.scan.rows.append([aim, *levels.tolist()])
            case Approach() as approach:
                approach.observe(geometry, group, readings.t, ahead, float(levels[group[0]]))
            case Step() as step:
                step.left -= ahead
            case Leg() as leg:
                leg.travel += ahead
                if leg.travel > 0.5 * geometry.radius:
                    self.advanced_at = readings.t
        if self.curves:
            self._map(geometry, self.curves, readings, levels, aim)
        if self.exploration and readings.t - self.counted_at >= COUNT_PERIOD - 1e-6:
            self.counted_at = readings.t
            self.exploration.count(
                geometry, self.free, self.heading, COUNT_PERIOD * any(self.command)
            )

    def velocity(self, geometry: WanderGeometry, now: float) -> Point:
        if self.stopped_at is None and self.progress(now) >= 1:
            self.stopped_at, self.command = now, (0.0, 0.0)
        if self.stopped_at is not None:
            if now - self.stopped_at >= SETTLING:
                raise EndOfTask(
                    "done", TIME_UP if self.stopped_at - self.began >= self.seconds else COVERED
                )
            return 0.0, 0.0
        if self.obeyed_at is None:
            return 0.0, 0.0
        if now - self.obeyed_at > WHEEL_TIMEOUT:
            raise EndOfTask(
                "failed", "its wheels do not count as they are told; run `proxirig doctor --move`"
            )
        if self.exploration and now - (self.advanced_at or now) > STUCK_TIMEOUT:
            raise EndOfTask("failed", "it has no room to move")
        velocity = self._follow(geometry, self.moves[0])
        if velocity is None:
            if isinstance(self.moves[0], Approach):
                self.approach = self.moves[0]
            self.moves = self.moves[1:] or self._plan(geometry, now)
        self.command = velocity or (0.0, 0.0)
        return self.command

    def progress(self, now: float) -> float:
        driven = now - self.began
        covered = self.exploration.share / ENOUGH if self.exploration else 0.0
        # What an earlier drive covered is not known here, so it counts by its length.
        covered += self.earlier / (2 * SHORTEST_DRIVE)
        return min(
            1.0, max(driven / self.seconds, min(covered, (driven + self.earlier) / SHORTEST_DRIVE))
        )

    def _levels(self) -> Floats:
        levels: Floats = np.sort(self.recent, axis=0)[len(self.recent) // 2]
        return levels

    def _guides(self, geometry: WanderGeometry) -> Ints:
        return geometry.groups[self.group or 0]

    def _map(
        self,
        geometry: WanderGeometry,
        curves: ProximityCurves,
        readings: Readings,
        levels: Floats,
        aim: float,
    ) -> None:
        self.free.observe(geometry, curves, levels, aim, readings.t)
        for index, (sensor, value) in enumerate(
            zip(geometry.robot.sensors, readings.values, strict=True)
        ):
            if sensor.is_near(value) and index not in curves.sensors:
                self.free.block(aim + geometry.angles[index], curves.limit)

    def _follow(self, geometry: WanderGeometry, move: Primitive) -> Point | None:
        match move:
            case Turn():
                return move.velocity(self.heading, geometry.turn_rate(self._guides(geometry)))
            case Step():
                if (self._levels() < move.lowest).any():
                    raise EndOfTask(
                        "failed",
                        "its infrared reads lower as it nears a wall, and must read higher",
                    )
                return move.velocity(self._levels())
            case Approach():
                return None if move.ended else (move.speed, 0.0)
            case Leg():
                assert self.curves
                return move.velocity(geometry, self.curves, self.free, self.heading)

    def _plan(self, geometry: WanderGeometry, now: float) -> list[Primitive]:
        """The moves of the next stage."""
        match self.stage:
            case "scan":
                return self._after_scan(geometry)
            case "approach" if self.approach and self.approach.succeeded:
                return self._start_scan("learn")
            case "learn" if curves := self._learn(geometry):
                self._use(geometry, curves, now)
                blank = Exploration(np.zeros((len(geometry.angles), CELLS)))
                self.exploration, self.stage = self.exploration or blank, "explore"
                self.exploration.limit_to(geometry, curves.limit)
                self.advanced_at = self.learnt_at = now
                self.approaches = self.searches = 0
            case "approach" | "learn":
                self.steps = 0
                return self._start_scan("scan")
            case "reposition":
                return self._start_scan("scan")
        return self._explore(geometry, now)

    def _explore(self, geometry: WanderGeometry, now: float) -> list[Primitive]:
        """Where a level cannot tell a dark wall from a far one, only an approach comes close."""
        assert self.exploration
        assert self.curves
        curves, free = self.curves, self.free
        turn, leg = self.exploration.next_moves(geometry, curves, free, self.heading, self.seed)
        if not leg:
            return [turn, Step(0.5 * geometry.margin, *np.full((2, 1), [[-np.inf], [np.inf]]))]
        far_off = free.gaps[free.detected].min(initial=np.inf) > 0.75 * curves.clear.mean()
        due = now - self.learnt_at > REVISIT_PERIOD
        if not due or curves.reserve < LARGE_RESERVE * geometry.robot.reach:
            return [turn, leg]
        if far_off:
            self.steps = 2
            return self._start_scan("scan")
        leg.standoff = float(curves.gaps[0]) - curves.limit
        return [turn, leg]

    def _start_scan(self, stage: Phase) -> list[Primitive]:
        self.stage, self.scan = stage, Scan()
        # Both ways in turn, which lets the labeler tell a sensor's delay from its aim.
        return [Turn(self.heading - math.copysign(math.tau, self.heading))]

    def _after_scan(self, geometry: WanderGeometry) -> list[Primitive]:
        panorama, reach = self._panorama(geometry), geometry.robot.reach
        self.stage = "reposition"
        if not panorama.sees_wall:
            self.searches, self.steps = self.searches + 1, 2
            if panorama.ranging or self.searches > MAX_SEARCHES:
                raise EndOfTask(
                    "failed",
                    "its sensors find no wall; put it nearer to one, or run `proxirig doctor`",
                )
            self._use(geometry, threshold_curves(geometry, panorama, self.searches), 0.0)
            turn = self._turn_to(self.wall)
            return [turn, Leg(turn.target, min(SEEK_SPEED, geometry.chassis.max_speed))]
        self.wall = panorama.nearest_wall
        if self.steps < (1 if panorama.ranging else 2) and panorama.off_centre:
            self.steps, step = self.steps + 1, min(2 * geometry.radius, 0.5 * reach)
            return [self._turn_to(panorama.way_out), _step(geometry, panorama, step)]
        if self.approaches == MAX_APPROACHES:
            raise EndOfTask(
                "failed",
                "its readings do not follow as it drives at a wall; is it stuck?",
            )
        self.stage, self.approach, self.approaches = "approach", None, self.approaches + 1
        return [
            self._turn_to(self.wall - geometry.angles[panorama.group[0]]),
            Approach(panorama.dark_level),
        ]

    def _panorama(self, geometry: WanderGeometry) -> Panorama:
        """The first scan passes over ranging sensors that hear nothing."""
        if self.group is None:
            views = (Panorama(self.scan, geometry, group) for group in geometry.groups)
            self.group = next(
                (n for n, one in enumerate(views) if one.sees_wall or not one.ranging), 0
            )
        return Panorama(self.scan, geometry, self._guides(geometry))

    def _learn(self, geometry: WanderGeometry) -> ProximityCurves | None:
        assert self.approach
        panorama = self._panorama(geometry)
        # The approach may have been a little off square.
        square = abs(wrap(panorama.nearest_wall - self.wall)) < 0.4
        return learn_curves(
            geometry, self.approach, panorama, panorama.nearest_wall if square else self.wall
        )

    def _use(self, geometry: WanderGeometry, curves: ProximityCurves, now: float) -> None:
        """The map begins with the last scan, read through these curves."""
        self.curves, self.free = curves, ClearanceMap()
        for aim, *levels in self.scan.rows:
            self.free.observe(geometry, curves, np.array(levels), aim, now)

    def _turn_to(self, bearing: float) -> Turn:
        return Turn(self.heading + wrap(float(bearing) - self.heading))


def _step(geometry: WanderGeometry, panorama: Panorama, length: float) -> Step:
    """It ends early if something ahead looks as near as the wall that it leaves."""
    lowest, highest = np.full((2, len(geometry.angles)), [[-np.inf], [np.inf]])
    forward = np.abs(geometry.angles[panorama.group]) < FORWARD
    ranked = np.sort(
        np.nan_to_num(panorama.levels, nan=-np.inf, posinf=np.inf, neginf=-np.inf), axis=1
    )
    highest[panorama.group[forward]] = ranked[forward, -3]
    if not panorama.ranging:
        span = ranked[0, -1] - ranked[0, 0]
        lowest[panorama.group[0]] = ranked[0, 0] - 6 * panorama.noise[0] - 0.1 * span
    return Step(length, lowest, highest)
