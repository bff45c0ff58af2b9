"""Differential-drive dead reckoning, with a correction for the wheels' sizes and the axle."""

from dataclasses import dataclass

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.errors import InputError
from proxirig.files.logs import SensorLog
from proxirig.world.poses import dead_reckon
from proxirig.world.robot import Robot

KEYFRAME_SECONDS = 0.15, 1.0  # the least and the most between keyframes
KEYFRAME_TURN = 0.2  # rad
PAUSE = 3.0  # s with no row, after which the robot may be anywhere
SHORTEST_PIECE = 10.0  # s between pauses


@dataclass(frozen=True)
class WheelTravel:
    """A `correction` is three logarithms: of the wheels' scale, of the ratio of the right wheel to
    the left, and of the gain on turns."""

    t: Floats
    ahead: Floats  # m rolled so far
    turned: Floats  # rad so far
    axle: float

    def path(self, correction: Floats) -> Floats:
        """The pose at each row, from the origin. Headings are unwrapped."""
        scale, ratio, gain = correction
        heading = np.exp(gain) * (self.turned + ratio * self.ahead / self.axle)
        travel = np.exp(scale) * (self.ahead + ratio * self.turned * self.axle / 4)
        return dead_reckon(np.diff(travel, prepend=travel[0]), np.diff(heading, prepend=0.0))

    def pieces(self) -> list[Ints]:
        """The rows between pauses in the log, where there are enough to find poses for."""
        pieces = np.split(np.arange(len(self.t)), 1 + np.flatnonzero(np.diff(self.t) > PAUSE))
        return [rows for rows in pieces if np.ptp(self.t[rows]) >= SHORTEST_PIECE]

    def keyframes(self, stride: float) -> Ints:
        """Rows about `stride` metres or a small turn apart, with the ends of each piece."""
        dt = np.diff(self.t)
        motion = np.abs(np.diff(self.ahead)) / stride + np.abs(np.diff(self.turned)) / KEYFRAME_TURN
        progress = np.clip(motion, dt / KEYFRAME_SECONDS[1], dt / KEYFRAME_SECONDS[0]).cumsum()
        rows = 1 + np.flatnonzero(np.diff(np.floor(progress), prepend=0))
        each = [np.union1d(np.intersect1d(rows, one), one[[0, -1]]) for one in self.pieces()]
        return np.concatenate(each)


def odometry_of(robot: Robot, log: SensorLog) -> WheelTravel:
    """From the encoders, or else from `v` and `omega`."""
    if not log.timed:
        raise InputError(
            f"{log.source} has no time column, so it is not a drive. Name it with --column "
            "t=HEADER."
        )
    axle, dt = robot.axle or 1.5 * (robot.radius or 0.1), np.diff(log.t)
    if log.wheels is not None and np.isfinite(log.wheels).any(axis=0).all():
        left, right = (_without_jumps(np.diff(_filled(log.t, one)), dt) for one in log.wheels.T)
        steps = (left + right) / 2, (right - left) / axle
    elif log.velocity is not None and np.isfinite(log.velocity).any(axis=0).all():
        v, omega = (_filled(log.t, one) for one in log.velocity.T)
        steps = (v[1:] + v[:-1]) / 2 * dt, (omega[1:] + omega[:-1]) / 2 * dt
    else:
        raise InputError(
            f"{log.source} does not say how the robot moved. Log `wheel_left` and `wheel_right` "
            "(metres rolled so far) or `v` and `omega` (m/s and rad/s), or name them with "
            "--column. A robot that measures neither needs a tracker's log (--poses), a lidar in a "
            "ROS bag, or a table of readings at distances measured with a ruler."
        )
    ahead, turned = (np.append(0.0, np.cumsum(step * (dt <= PAUSE))) for step in steps)
    return WheelTravel(log.t - log.t[0], ahead, turned, axle)


def _filled(t: Floats, values: Floats) -> Floats:
    known = np.isfinite(values)
    return np.interp(t, t[known], values[known])


def _without_jumps(steps: Floats, dt: Floats) -> Floats:
    """Where a counter wraps or is reset, the wheel keeps its speed."""
    if not steps.any():
        return steps
    dt = np.maximum(dt, np.median(dt))
    jumps = np.abs(steps / dt) > 10 * np.quantile(np.abs(steps / dt)[steps != 0], 0.9)
    return _filled(np.arange(len(dt), dtype=float), np.where(jumps, np.nan, steps / dt)) * dt
