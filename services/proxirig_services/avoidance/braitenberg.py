"""The first paper's avoidance: a Braitenberg matrix, its equations 7 to 9."""

import numpy as np

from proxirig.bus.avoidance import Avoidance
from proxirig.bus.messages import Desired, Ranges
from proxirig.rig.config import Rig
from proxirig.settings import Positive, Settings
from proxirig.world.poses import placements
from proxirig.world.robot import clamp


class BraitenbergSettings(Settings, frozen=True):
    """The paper found its weights by trial, and does not give them. These come from a few
    numbers and each ray's direction, so that any robot has a matrix. docs/navigation.md says
    how they were tuned."""

    influence: Positive = 0.47  # S_max, as a share of the reach
    braking: Positive = 1.6  # of the cruising speed, for a ray that points ahead
    turning: Positive = 1.6
    cruise: Positive = 0.45  # reaches a second; faster, it mostly hits what it meets


class Braitenberg(Avoidance):
    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        settings = rig.settings("avoidance", BraitenbergSettings)
        self._chassis = rig.chassis()
        self._influence = settings.influence * rig.robot.reach
        self._cruise = min(self._chassis.max_speed, settings.cruise * rig.robot.reach)
        angles = placements(rig.robot, rig.robot.rays)[:, 2]
        ahead = np.cos(angles).clip(0)
        # A ray straight ahead has no side to turn from, so it turns the robot left.
        side = np.where(np.abs(angles) < 0.01, -0.5, np.sin(angles) * (np.cos(angles) > -0.1))
        brake, turn = settings.braking * ahead, settings.turning * side * (0.3 + ahead)
        self._weights = self._cruise * np.array([turn - brake, -turn - brake])

    def steer(self, desired: Desired, ranges: Ranges) -> tuple[float, float]:
        """With nothing in range, the desired velocity passes, at no more than cruising speed."""
        closeness = (1 - np.array(ranges.distance) / self._influence).clip(0)
        v = clamp(desired.v, self._cruise)
        wheels = self._chassis.wheel_speeds(v, desired.omega) + self._weights @ closeness
        return self._chassis.velocity(*wheels)
