"""Planar poses, held as arrays whose last axis is x, y, theta."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from proxirig.arrays import Floats
from proxirig.world.robot import Mount, Robot

Angle = TypeVar("Angle", float, Floats)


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


def placements(robot: Robot, mounts: Sequence[Mount]) -> Floats:
    """The poses of sensors or rays in the robot's frame, as [mounts, 3]."""
    return np.array([robot.placement(mount) for mount in mounts]).reshape(-1, 3)
