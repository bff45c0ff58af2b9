"""The localiser service. It publishes a pose only while the walls bear that pose out."""

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Floats
from proxirig.bus.messages import (
    Drive,
    Labelled,
    Message,
    Notice,
    OdometryErrors,
    Parked,
    Place,
    Point,
    Pose,
    Ranges,
    Readings,
    Task,
    View,
)
from proxirig.bus.service import Outputs, Service, on
from proxirig.errors import InputError
from proxirig.rig.config import Rig
from proxirig.world.arena import Arena
from proxirig.world.poses import advance, compose
from proxirig.world.wheels import rolled_between
from proxirig_services.localiser.consistency import Standstill, WallEvidence
from proxirig_services.localiser.particles import SEARCHING, TRACKING, ParticleFilter, PenMap

UPDATE_TRAVEL, UPDATE_TURN = 0.15, 0.1  # radii, rad
LONGEST_PATH = 6000  # odometry steps that are kept while it searches
STILL = 0.002  # m/s of either wheel: measured speeds are never quite zero
CONVERGED, LOST = (0.6, 0.12), (1.5, 0.35)  # the particles' spread: radii, rad
SEED_SPREAD = 0.1, 0.1, 0.03  # radii, radii, rad
NOTICE_TIME = 60.0  # seconds for which a change of frame is shown
UNKNOWN = "It does not know where the robot is: {}. `goto` first searches for the walls."
NEW_FRAME = "The robot was moved by hand, so +x is the way along the pen that it then faced."


class LocaliserState(Struct):
    arena: Arena
    readings: Readings | None = None
    particles: ParticleFilter | None = None
    evidence: WallEvidence = field(default_factory=WallEvidence)
    located: bool = False
    errors: OdometryErrors | None = None
    last_known: Place | None = None
    slipped: bool = False  # it was lost while it drove, so only that pose's heading still holds
    since_lost: list[Point] = field(default_factory=list)  # odometry steps: ahead, and turn
    since_update: float = 0.0  # in units of the motion between two updates
    standstill: Standstill | None = None
    drive: Drive | None = None  # the labeler's last
    elsewhere: bool = False  # that drive is under way, in another arena
    ranged: bool = False  # there is a model
    notice_until: float | None = None
    draws: int = 0


class Localiser(Service):
    state: LocaliserState

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        if not rig.arena.obstacle_count:
            raise InputError(f"{rig.arena_file} has no walls. Add those of the pen.")
        self.state = LocaliserState(rig.arena)
        self._map = PenMap(rig.robot, rig.arena)

    def start(self, stored: Message | None, now: float) -> Outputs:
        """The robot may have been moved meanwhile, so a stored pose only chooses the frame."""
        if isinstance(stored, Parked):
            self.state.last_known, self.state.errors = stored.pose, stored.errors
        yield self._view(now)

    @on(Readings)
    def follow_wheels(self, readings: Readings, now: float) -> Outputs:
        state, chassis = self.state, self._pen.chassis
        before, state.readings = state.readings or readings, readings
        seconds = readings.t - before.t
        rolled = rolled_between(before.wheels, readings.wheels, seconds, chassis.max_speed)
        if rolled and max(map(abs, rolled)) > STILL * seconds:
            self._move(*chassis.velocity(*rolled))
        elif state.located and not rolled and not state.standstill:
            yield from self._lose("the wheels' counts jumped", now)
        elif not state.standstill:
            state.standstill = Standstill(readings.t)
        if state.standstill:
            state.standstill.echoes.add(self.rig.robot, readings)
            if state.standstill.echoes.changed:
                yield from self._lose_as_carried(now)
        if state.located and state.particles:
            x, y, theta = state.particles.mean
            yield Pose(t=readings.t, x=x, y=y, theta=theta)
            if state.notice_until and now > state.notice_until:
                state.notice_until = None
                yield Notice(t=now, service="localiser", text="")

    @on(Ranges)
    def follow_walls(self, ranges: Ranges, now: float) -> Outputs:
        state = self.state
        if not state.ranged:
            # A new standstill checks the labeler's pose against the walls in sight.
            state.ranged, state.standstill = True, None
            if not state.located:
                yield from self._lose("the rig has just started", now)
        if state.elsewhere:
            return
        if state.standstill:
            yield from self._stand(state.standstill, ranges, now)
        elif state.since_update >= (1 if state.located else 2):
            state.since_update = 0.0
            yield from self._track(ranges, now) if state.located else self._search(ranges, now)

    @on(Drive)
    def note_drive(self, drive: Drive, now: float) -> None:
        self.state.drive = drive

    @on(Task)
    def follow_task(self, task: Task, now: float) -> Outputs:
        state, drive = self.state, self.state.drive
        running = drive and drive.task == task.id and task.state == "running"
        elsewhere = bool(drive and running and drive.arena != state.arena)
        if elsewhere != state.elsewhere:
            state.elsewhere = elsewhere
            yield from self._lose("it has driven in another arena", now)

    @on(Labelled)
    def take_solution(self, labelled: Labelled, now: float) -> Outputs:
        """A calibration ends with the pose that the labeler found, in the arena that it used."""
        state, drive = self.state, self.state.drive
        if not labelled.errors or labelled.validates or not drive or drive.task != labelled.task:
            return
        state.arena, state.errors = drive.arena, labelled.errors
        yield self._view(now)
        unmoved = state.standstill and state.standstill.since <= labelled.t + 0.5
        if state.located or not unmoved or not labelled.pose:
            return
        random, radius = self._random(), self._pen.chassis.radius
        poses = random.normal(
            labelled.pose, np.multiply(SEED_SPREAD, (radius, radius, 1)), (TRACKING, 3)
        )
        state.particles = ParticleFilter.around(poses, state.errors, self._pen, random)
        state.located, state.evidence, state.standstill = True, WallEvidence(), None
        yield Notice(t=now, service="localiser", text="")

    @property
    def _pen(self) -> PenMap:
        if self._map.arena is not self.state.arena:
            self._map = PenMap(self.rig.robot, self.state.arena)
        return self._map

    def _move(self, ahead: float, turn: float) -> None:
        state, radius = self.state, self._pen.chassis.radius
        if state.ranged and not state.located and len(path := state.since_lost) < LONGEST_PATH:
            # Short steps are joined, so that a whole search fits whatever the rate of readings.
            last = path.pop() if path and _in_updates(*path[-1], radius) < 1 else (0.0, 0.0)
            path.append((last[0] + ahead, last[1] + turn))
        state.since_update += _in_updates(ahead, turn, radius)
        state.standstill = None
        if state.particles:
            state.particles.predict(ahead, turn, radius, self._random())

    def _stand(self, standstill: Standstill, ranges: Ranges, now: float) -> Outputs:
        state = self.state
        if standstill.disturbed(self._pen, ranges):
            yield from self._lose_as_carried(now)
        elif state.located and state.particles:
            if ranges.t - standstill.since < 1.0:
                state.evidence.add(self._pen, state.particles.mean, ranges)
                if state.evidence.contradicted:
                    yield from self._lose("the walls are not where they should be", now)
            elif state.last_known != (place := state.particles.mean):
                state.last_known, state.errors = place, state.particles.mean_errors
                yield Parked(t=now, pose=place, errors=state.errors)

    def _track(self, ranges: Ranges, now: float) -> Outputs:
        state, pen = self.state, self._pen
        assert state.particles
        state.particles.update(pen, ranges)
        state.evidence.add(pen, state.particles.mean, ranges)
        if state.evidence.contradicted:
            yield from self._lose("the walls are not where they should be", now)
        elif not self._within(state.particles, LOST):
            yield from self._lose("it has driven too far with no wall in sight", now)
        else:
            state.particles.resample(TRACKING, pen, self._random())

    def _search(self, ranges: Ranges, now: float) -> Outputs:
        """Global localisation. A cloud that has converged must then predict three walls."""
        state, pen, random = self.state, self._pen, self._random()
        if not state.particles or state.evidence.contradicted:
            state.particles = ParticleFilter.around(
                pen.sample(SEARCHING, random), state.errors, pen, random
            )
            state.evidence = WallEvidence()
        particles = state.particles
        particles.update(pen, ranges)
        if not state.evidence.sightings:  # the walls' numbers differ from frame to frame
            particles.fold(pen.frames.all)
        if self._within(particles, CONVERGED):
            state.evidence.add(pen, particles.mean, ranges)
        elif not self._within(particles, LOST):
            state.evidence = WallEvidence()
        if state.evidence.confirmed(pen):
            frame, kept = self._choose_frame(particles)
            particles.poses, state.located = compose(frame, particles.poses), True
            yield Notice(t=now, service="localiser", text="" if kept else NEW_FRAME)
            state.notice_until = None if kept else now + NOTICE_TIME
        particles.resample(TRACKING if state.located else SEARCHING, pen, random)

    def _choose_frame(self, particles: ParticleFilter) -> tuple[Floats, bool]:
        """By the pose at which the search began, which the odometry since then gives."""
        state, start, (scale, curvature, turning) = (
            self.state,
            particles.mean,
            particles.mean_errors,
        )
        for ahead, turn in reversed(state.since_lost):
            start = advance(start, -scale * ahead, -turning * turn - curvature * ahead)
        return self._pen.frames.choose(np.array(start), state.last_known, anywhere=state.slipped)

    def _within(self, particles: ParticleFilter, most: tuple[float, float]) -> bool:
        position, heading = particles.spread()
        return position < most[0] * self._pen.chassis.radius and heading < most[1]

    def _lose(self, why: str, now: float) -> Outputs:
        state = self.state
        if state.located and state.particles:
            state.last_known, state.slipped = state.particles.mean, not state.standstill
        state.located, state.particles, state.standstill = False, None, None
        state.since_lost, state.evidence = [], WallEvidence()
        yield Notice(t=now, service="localiser", text=UNKNOWN.format(why))

    def _lose_as_carried(self, now: float) -> Outputs:
        state = self.state
        if state.located or (state.ranged and not state.elsewhere):
            yield from self._lose("what it sees changed while its wheels were still", now)
        # Whatever lost it first, its last heading no longer holds.
        state.standstill, state.slipped = None, False

    def _view(self, now: float) -> View:
        x1, y1, x2, y2 = self.state.arena.bounds()
        return View(t=now, outline=((x1, y1), (x2, y1), (x2, y2), (x1, y2)))

    def _random(self) -> np.random.Generator:
        self.state.draws += 1
        return np.random.default_rng([self.rig.file.seed, self.state.draws])


def _in_updates(ahead: float, turn: float, radius: float) -> float:
    """A motion, in units of that between two updates of the filter."""
    return abs(ahead) / (UPDATE_TRAVEL * radius) + abs(turn) / UPDATE_TURN
