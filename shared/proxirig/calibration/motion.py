"""How the robot moved between readings, from its wheels or its velocity."""

import math
from dataclasses import replace
from itertools import repeat

import msgspec
import numpy as np

from proxirig.arrays import Floats
from proxirig.files.logs import SensorLog
from proxirig.graphs.state import State
from proxirig.world import poses

# Anything faster is an encoder that was reset or wrapped round, or a garbled number.
FASTEST, FASTEST_TURN = 5.0, 30.0  # m/s, rad/s
STANDING = 0.01  # m/s and rad/s
UNKNOWN = repeat((math.nan, math.nan))

# Memory fades with *change of view*, not with time alone, so it suits any speed and rate. One unit
# is one reach travelled; these are its other sources.
PER_RADIAN = 0.4
PER_SECOND = 0.15
PER_BLIND_SECOND = 0.6  # instead, when the motion is unknown
PER_READING = 1e-4
PER_GAP = 10.0

Matrix = tuple[tuple[float, float], tuple[float, float]]
IDENTITY: Matrix = (1.0, 0.0), (0.0, 1.0)

Motion = Floats
"""[rows, the columns below]. Lengths are in reaches, and what was not measured is zero."""
VIEW, X, Y, HEADING, TRAVEL = range(5)  # the path so far, by dead reckoning
DT, MOVING, TURNED = range(5, 8)  # since the last row: seconds, those in motion, radians
V, OMEGA, KNOWN, GAP = range(8, 12)  # KNOWN: motion was measured. GAP: no link to the last row


class MotionCorrection(msgspec.Struct, frozen=True):
    """Turns what a robot reports into metres and radians: each row of a matrix gives the weights
    of the two reported columns in a true one."""

    wheels: Matrix = IDENTITY
    velocity: Matrix = IDENTITY
    # Metres to a count. It applies to whole numbers alone, since a rig's driver or --unit may
    # already have turned the same robot's counts into metres.
    tick: float = 1.0

    def apply(self, log: SensorLog) -> SensorLog:
        if self.tick != 1 and log.wheels is not None:
            counted = (log.wheels == np.rint(log.wheels)).all(axis=1, keepdims=True)
            log = replace(log, wheels=np.where(counted, self.tick * log.wheels, log.wheels))
        wheels, velocity = (
            None if reported is None else reported @ np.transpose(matrix)
            for reported, matrix in ((log.wheels, self.wheels), (log.velocity, self.velocity))
        )
        return replace(log, wheels=wheels, velocity=velocity)


class Odometry(msgspec.Struct, frozen=True):
    """Dead reckoning for a differential drive."""

    period: float  # seconds between the readings that the model learned from
    reach: float
    used: bool = False  # a model that learned without motion ignores it
    axle: float | None = None  # None: wheels cannot be used

    @property
    def longest_step(self) -> float:
        return max(0.6, 4.5 * self.period)

    @property
    def wheel_base(self) -> float:
        """The metres between the wheels whose travel a graph takes. With no axle they are 1."""
        return self.axle or 1.0

    def start(self) -> State:
        return {"odometry": np.array([np.nan] * 3 + [0.0] * 5)}

    def motion_of(self, log: SensorLog) -> Motion:
        return self.advance(self.start(), log)

    def advance(self, state: State, log: SensorLog) -> Motion:
        """In plain floats, which for one reading are ten times faster than arrays."""
        then, was_left, was_right, view, x, y, heading, travel = state["odometry"].tolist()
        wheels = log.wheels.tolist() if self.used and log.wheels is not None else UNKNOWN
        velocity = log.velocity.tolist() if self.used and log.velocity is not None else UNKNOWN
        axle, longest = self.axle or math.nan, self.longest_step if log.timed else -1.0
        period, reach = self.period, self.reach
        rows: list[float] = []
        for t, (left, right), (v, omega) in zip(log.t.tolist(), wheels, velocity, strict=False):
            dt, ahead = t - then, (left - was_left + right - was_right) / 2
            turn = (right - was_right - left + was_left) / axle
            then, was_left, was_right = t, left, right
            known, slack = True, dt + period
            if gap := not 0 <= dt <= longest:
                dt, ahead, turn, v, omega, known = 0.0, 0.0, 0.0, 0.0, 0.0, False
            elif abs(ahead) <= FASTEST * slack and abs(turn) <= FASTEST_TURN * slack:
                steady = max(dt, period / 4)  # readings that arrive in a bunch
                v, omega = ahead / steady, turn / steady
            elif abs(v) <= FASTEST and abs(omega) <= FASTEST_TURN:
                ahead, turn = v * dt, omega * dt
            else:
                ahead, turn, v, omega, known = 0.0, 0.0, 0.0, 0.0, False
            moving = dt if abs(v) + abs(omega) > STANDING else 0.0
            ahead, turned = ahead / reach, abs(turn)
            x, y, heading = poses.advance((x, y, heading), ahead, turn)
            travel += ahead
            view += abs(ahead) + PER_RADIAN * turned + (PER_GAP if gap else PER_READING)
            view += dt * (PER_SECOND if known else PER_BLIND_SECOND)
            rows += view, x, y, heading, travel, dt, moving, turned, v / reach, omega, known, gap
        state["odometry"] = np.array((then, was_left, was_right, view, x, y, heading, travel))
        return np.fromiter(rows, float, len(rows)).reshape(-1, GAP + 1)
