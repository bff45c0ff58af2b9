"""Heading control, with a sweep from side to side for active sensing.

Rays that fan out from a round body leave wedges between them, wide enough for a post or a wall's
end. So over floor that it has not yet seen, the robot sweeps its heading as it drives. A thin wall
that points at the robot's centre shows to no such ray, however the robot turns. A slalom is a sweep
wide enough to move the robot sideways, which gives the parallax to see that wall's face.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from proxirig.world.poses import wrap
from proxirig.world.robot import Chassis
from proxirig_services.avoidance.geometry import RayGeometry

# Lengths of sight driven in one sweep to both sides: with no caution, with full, and in a slalom.
LONGEST_STRIDE, STRIDE, SLALOM_STRIDE = 0.82, 0.62, 1.1
SLALOM_RADII = 1.8, 3.4  # the least and the greatest stride of a slalom
LONGEST_SWEEP = 2.5  # seconds; in a slower one the robot strays far from its course
SLALOM_WIDTH = 1.1  # rad to each side
OVERLAP = 0.095  # rad by which the sweeps of neighbouring beams overlap
WIDENING, WIDEST = 0.3, 0.9  # rad/s and rad, while unseen floor holds the robot up
TURN_GAIN = 6.0  # per second


class SweepState(Struct, rename={"blocked_for": "blind_for"}):
    side: int = 1
    width: float = 0.0  # rad to each side; none over floor that is seen
    blocked_for: float = 0.0


class Gait(NamedTuple):
    width: float  # rad to each side
    rate: float  # rad/s
    speed: float  # m/s


class SweepController:
    def __init__(self, rays: RayGeometry, chassis: Chassis, caution: float) -> None:
        self._chassis, self._acceleration = chassis, 2 * chassis.braking / chassis.axle
        ahead = np.radians(np.arange(-40, 41))
        uncovered = np.abs(wrap(ahead[:, None] - rays.angles)) - rays.beams
        width = max(0.0, float(uncovered.min(axis=1).max())) + OVERLAP
        loose = LONGEST_STRIDE * rays.sight
        self.scan = self.slalom = self._fastest_gait(
            width, loose + caution * (STRIDE * rays.sight - loose)
        )
        # Parallax is no help to a sonar, which hears a wall only nearly square on.
        if caution and rays.optical.any():
            stride = np.clip(SLALOM_STRIDE * rays.sight, *np.multiply(SLALOM_RADII, rays.radius))
            self.slalom = self._fastest_gait(
                width + caution * max(0.0, SLALOM_WIDTH - width), loose + caution * (stride - loose)
            )

    def set_width(self, sweep: SweepState, width: float, blocked: bool, seconds: float) -> None:
        """While unseen floor has `blocked` the robot, it sweeps ever wider."""
        sweep.blocked_for = sweep.blocked_for + seconds if blocked else 0.0
        wanted = min(width + WIDENING * sweep.blocked_for, max(width, WIDEST))
        sweep.width = max(wanted, sweep.width - WIDENING * seconds)

    def turn(
        self, sweep: SweepState, gait: Gait, error: float, omega: float, seconds: float
    ) -> float:
        """The rate at which to turn, `error` away from the aim and now turning at `omega`."""
        if sweep.width < self.scan.width / 2:
            return math.copysign(self._closing(abs(error)), error)
        # Sweeps of even length leave no floor unseen for long. So it turns back between readings:
        # `most` is the rate, at the next one, from which it comes to rest at the sweep's end.
        rate, change = sweep.side * omega, self._acceleration * seconds
        room = sweep.width + sweep.side * error - rate * seconds / 2
        most = math.sqrt(max(0.0, change**2 / 4 + 2 * self._acceleration * room)) - change / 2
        if most < max(0.0, rate - 0.8 * change):
            sweep.side = -sweep.side
        elif most < gait.rate:
            return sweep.side * most
        return sweep.side * (gait.rate + self._closing(max(0.0, sweep.side * error - sweep.width)))

    def _fastest_gait(self, width: float, stride: float) -> Gait:
        """The wheels share their speed between turning and driving."""
        chassis = self._chassis
        most = min(chassis.max_turn_rate, 1.9 * chassis.max_speed / chassis.axle)
        rates = np.linspace(min(4 * width / LONGEST_SWEEP, most / 2), most, 200)
        periods = 4 * width / rates + 2 * rates / self._acceleration
        speeds = np.minimum(chassis.max_speed - rates * chassis.axle / 2, stride / periods)
        return Gait(width, rates.item(speeds.argmax()), float(speeds.max()))

    def _closing(self, angle: float) -> float:
        return min(TURN_GAIN * angle, math.sqrt(self._acceleration * angle))
