"""Change detection in the raw readings, while at rest. An echo is one of sound or of light.

A model with memory holds to the surfaces that it remembers when the wheels are still, so its
ranges may hardly change as the robot is carried. The raw readings do.
"""

import math

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Mask
from proxirig.bus.messages import Readings
from proxirig.world.robot import Robot

SPACING, HISTORY = 0.09, 10.0  # seconds: the least between the rows that are kept, and their span
WINDOW = 0.8  # seconds: a few pings of each sonar, which take turns
GAP = 1.5  # seconds from the earlier rows to now, so that no part of a change is among them
ALIKE = 0.08  # of a reading, in whatever unit
INFRARED_ALIKE, INFRARED_NOISE = 0.12, 2.0  # more, as the light changes; and standard deviations
STEADY = 0.9  # the share of readings with an echo. At a slant, echoes come and go by themselves.
# The weight of each sensor's change. An obstacle that arrives may shorten one measured distance,
# but cannot lengthen it.
CAME_OR_WENT, MOVED, RECEDED, ENOUGH = 1, 2, 3, 3


class EchoHistory(Struct):
    times: list[float] = field(default_factory=list)
    rows: list[list[float]] = field(default_factory=list)  # NaN where there was no echo
    changed: bool = False

    def add(self, robot: Robot, readings: Readings) -> None:
        if self.times and readings.t - self.times[-1] < SPACING:
            return
        row = [
            math.nan if value in (sensor.no_echo_code, sensor.disabled_code, math.inf) else value
            for sensor, value in zip(robot.sensors, readings.values, strict=True)
        ]
        self.times.append(readings.t)
        self.rows.append(row)
        while readings.t - self.times[0] > HISTORY:
            del self.times[0], self.rows[0]
        self.changed = self._differ(np.array([one.kind == "infrared" for one in robot.sensors]))

    def _differ(self, infrared: Mask) -> bool:
        """Whether the latest echoes differ from the earlier ones by more than an obstacle would."""
        if self.times[-1] - self.times[0] < GAP + WINDOW:
            return False
        ages, rows = self.times[-1] - np.array(self.times), np.array(self.rows)
        earlier, latest = rows[ages > GAP], rows[ages < WINDOW]
        heard, hears = np.isfinite(earlier).mean(axis=0), np.isfinite(latest).mean(axis=0)
        noise = INFRARED_NOISE * np.nan_to_num(earlier.std(axis=0))
        size = np.abs(latest)
        tolerance = np.where(infrared, INFRARED_ALIKE * size + noise, ALIKE * size)
        # Against every earlier echo, since a sonar may alternate between several surfaces.
        familiar = (np.abs(latest[:, None] - earlier) <= tolerance[:, None]).any(axis=1)
        moved = (heard > 0) & ((np.isfinite(latest) & ~familiar).mean(axis=0) > 0.5)
        farther = ~infrared & (np.fmin.reduce(latest) > np.fmax.reduce(earlier))
        came_or_went = ((heard == 0) & (hears > STEADY)) | ((heard > STEADY) & (hears == 0))
        receded = moved & farther & (heard > STEADY)
        weights = np.select([receded, moved, came_or_went], [RECEDED, MOVED, CAME_OR_WENT])
        return bool(weights.sum() >= ENOUGH)
