"""Planar (SE(2)) poses: composition, interpolation and odometry steps.

One pose is a tuple of x, y and theta. Many are an array with those as its last axis. The odometry
steps come in both forms, since for one pose plain floats are many times faster.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from proxirig.arrays import Floats, Ints, Mask
from proxirig.world.robot import Mount, Robot

Angle = TypeVar("Angle", float, Floats)
Place = tuple[float, float, float]


def wrap(angle: Angle) -> Angle:
    """The same direction, in [-π, π)."""
    return (angle + math.pi) % math.tau - math.pi


def compose(frame: Floats, local: Floats) -> Floats:
    """Poses given in `frame`, expressed in the frame's parent. The two broadcast."""
    cos, sin = np.cos(frame[..., 2]), np.sin(frame[..., 2])
    x, y = local[..., 0], local[..., 1]
    composed: Floats = np.add(frame, local, dtype=float)  # right for theta, and in shape
    composed[..., 0] = frame[..., 0] + (cos * x - sin * y)
    composed[..., 1] = frame[..., 1] + (sin * x + cos * y)
    return composed


def relative(frame: Floats, poses: Floats) -> Floats:
    """The inverse of `compose`: poses expressed in `frame`. Theta is not wrapped."""
    return compose(frame * [0, 0, -1], poses - frame * [1, 1, 0])


def placements(robot: Robot, mounts: Sequence[Mount]) -> Floats:
    """The poses of sensors or rays in the robot's frame, as [mounts, 3]."""
    return np.array([robot.placement(mount) for mount in mounts]).reshape(-1, 3)


def advance(pose: Place, ahead: float, turn: float) -> Place:
    """One odometry step, integrated by the midpoint rule. Theta is not wrapped."""
    x, y, theta = pose
    heading = theta + turn / 2
    return x + ahead * math.cos(heading), y + ahead * math.sin(heading), theta + turn


def dead_reckon(ahead: Floats, turn: Floats) -> Floats:
    """`advance` for arrays: the pose after each of these steps from the origin, as [steps, 3]."""
    heading = np.cumsum(turn)
    position = np.cumsum(ahead * np.exp(1j * (heading - turn / 2)))
    return np.column_stack([position.real, position.imag, heading])


def body_step(start: Place, end: Place) -> tuple[float, float]:
    """The inverse of `advance`: the move ahead, and the turn the short way round."""
    turn = math.remainder(end[2] - start[2], math.tau)
    heading = start[2] + turn / 2
    return (end[0] - start[0]) * math.cos(heading) + (end[1] - start[1]) * math.sin(heading), turn


def body_steps(start: Floats, end: Floats) -> Floats:
    """`body_step` for arrays: the moves ahead, to the left and around, as [..., 3]."""
    dx, dy, turn = np.moveaxis(end - start, -1, 0)
    turn = wrap(turn)
    heading = start[..., 2] + turn / 2
    cos, sin = np.cos(heading), np.sin(heading)
    return np.stack([cos * dx + sin * dy, cos * dy - sin * dx, turn], axis=-1)


def interpolate(start: Place, end: Place, share: float) -> Place:
    """Linear interpolation, turning the short way round. Theta is not wrapped."""
    (x0, y0, theta0), (x1, y1, theta1) = start, end
    turn = math.remainder(theta1 - theta0, math.tau)
    return x0 + share * (x1 - x0), y0 + share * (y1 - y0), theta0 + share * turn


def poses_at(
    times: Floats, stamps: Floats, poses: Floats, longest_gap: float | None = None
) -> Floats:
    """Linear interpolation of poses at ascending `stamps`, as [..., 3] with theta unwrapped.

    Times beyond the stamps get the nearest pose. Given `longest_gap`, they get NaN, as do times
    between two stamps that are farther apart than that.
    """
    if longest_gap is not None and len(stamps) < 2:
        return np.full((*times.shape, 3), np.nan)
    columns = poses[:, 0], poses[:, 1], np.unwrap(poses[:, 2])
    found = np.stack([np.interp(times, stamps, column) for column in columns], axis=-1)
    if longest_gap is not None:
        outside = (times < stamps[0] - 1e-4) | (times > stamps[-1] + 1e-4)
        found[outside | (np.diff(stamps)[interval_of(times, stamps)] > longest_gap)] = np.nan
    return found


def between_fixes(
    times: Floats, stamps: Floats, fixes: Floats, odometry_stamps: Floats, odometry: Floats
) -> Floats:
    """Poses between sparse fixes: dead reckoning from the fix on either side, blended linearly."""
    before = interval_of(times, stamps)
    now, then = (poses_at(at, odometry_stamps, odometry) for at in (times, stamps))
    early, late = (compose(fixes[n], relative(then[n], now)) for n in (before, before + 1))
    share = np.clip((times - stamps[before]) / np.diff(stamps)[before], 0, 1)
    late[..., 2] = early[..., 2] + wrap(late[..., 2] - early[..., 2])
    blended: Floats = early + share[..., None] * (late - early)
    return blended


def spline_at(
    times: Floats, stamps: Floats, poses: Floats, rates: Floats, joined: Mask
) -> tuple[Floats, Floats]:
    """Cubic Hermite interpolation of unwrapped poses, and linear interpolation of their rates.

    An interval that is not `joined` is crossed in a straight line.
    """
    before = interval_of(times, stamps)
    span = (stamps[before + 1] - stamps[before])[:, None]
    share = np.clip((times - stamps[before])[:, None] / span, 0, 1)
    chord = (poses[before + 1] - poses[before]) / span
    leaving = (rates[before] - chord) * joined[before, None]
    arriving = (rates[before + 1] - chord) * joined[before, None]
    bend = (1 - share) * (leaving * (1 - share) - arriving * share)
    found = poses[before] + span * share * (chord + bend)
    return found, chord + leaving * (1 - share) + arriving * share


def interval_of(times: Floats, stamps: Floats) -> Ints:
    """The index of the stamp that opens each time's interval, or the nearest interval."""
    return np.clip(np.searchsorted(stamps, times, side="right") - 1, 0, len(stamps) - 2)
