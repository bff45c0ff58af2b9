"""What all simulated sensors share: their beams, their timing, and the surfaces that they meet."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from proxirig.arrays import Floats
from proxirig.world.parts import Part
from proxirig.world.poses import compose
from proxirig.world.rays import RayHits
from proxirig.world.robot import Sensor
from proxirig_services.simulator.body import Body
from proxirig_services.simulator.settings import SimulatorSettings

# A glossy surface seen square on returns this many times the light of a matt one.
GLINT, GLINT_WIDTH = 4.0, math.radians(8)


class Materials:
    """Each obstacle's reflectance, where 1 is a white wall, and its gloss."""

    def __init__(self, reflectance: Floats, gloss: Floats) -> None:
        # A miss is obstacle -1.
        self._reflectance, self._gloss = np.append(reflectance, 0.0), np.append(gloss, 0.0)
        self._glossy = bool(gloss.any())

    def brightness(self, hits: RayHits) -> Floats:
        """The light that comes back along each ray, against a matt white wall seen square on."""
        returned = hits.facing**0.7
        if self._glossy:
            glint = GLINT * np.exp(-0.5 * (np.arccos(hits.facing.clip(0, 1)) / GLINT_WIDTH) ** 2)
            returned += self._gloss[hits.obstacle] * (glint - returned)
        brightness: Floats = returned * self._reflectance[hits.obstacle]
        return brightness


class Moment(NamedTuple):
    body: Body
    surfaces: Materials
    now: float
    age: float  # seconds since the robot was switched on


@dataclass(frozen=True)
class MountedParts:
    """The sensors of one part on one robot."""

    part: Part
    columns: list[int]  # their places in the profile
    sensors: list[Sensor]
    mounts: Floats  # [sensors, 3] in the robot's frame, as the profile states them
    settings: SimulatorSettings
    random: np.random.Generator  # for their gains and noise
    mounting: np.random.Generator  # for their mounting errors

    def mount_errors(self, usual_deg: float) -> Floats:
        chosen = self.settings.mount_error_deg
        spread = math.radians(usual_deg if chosen is None else chosen)
        return self.mounting.normal(0, spread, len(self.columns))

    def spread(self, limit: float) -> Floats:
        """For each sensor, up to ±`limit` times `gain_spread`."""
        return limit * self.settings.gain_spread * self.random.uniform(-1, 1, len(self.columns))


class SensorGroup(ABC):
    """The simulated sensors of one part. Each holds its last reading until it takes the next."""

    def __init__(self, mounted: MountedParts, fan: Floats, mount_errors: Floats) -> None:
        self.part, self.columns, self._random = mounted.part, mounted.columns, mounted.random
        self.values, self.ambient = np.zeros(len(self.columns)), np.full(len(self.columns), np.nan)
        self._fans = np.repeat(mounted.mounts[:, None], len(fan), axis=1)
        self._fans[..., 2] += fan + mount_errors[:, None]
        codes = (one.no_echo_code for one in mounted.sensors)
        self._no_echo = np.array([self.part.no_echo_code if x is None else x for x in codes], float)

    @abstractmethod
    def aim(self, moment: Moment) -> Floats:
        """The rays [sensors, rays, 3] of those that have measured since the last call."""

    @abstractmethod
    def read(self, hits: RayHits, moment: Moment) -> None:
        """Updates `values` and `ambient` from what the rays of `aim` met."""


class FreeRunningGroup(SensorGroup):
    """Sensors that measure without pause, and give each result at the end of its period."""

    def __init__(
        self, mounted: MountedParts, fan: Floats, mount_errors: Floats, period: float
    ) -> None:
        super().__init__(mounted, fan, mount_errors)
        self._period, self._finished = period, -1

    def aim(self, moment: Moment) -> Floats:
        before, self._finished = self._finished, math.floor(moment.age / self._period + 1e-6)
        if before == self._finished:
            return self._fans[:0]
        midway = moment.now - moment.age + (self._finished - 0.5) * self._period
        return compose(np.array(moment.body.pose_at(midway)), self._fans)

    def read(self, hits: RayHits, moment: Moment) -> None:
        if hits.distance.size:
            self.values = self._measure(hits, moment.surfaces.brightness(hits))

    @abstractmethod
    def _measure(self, hits: RayHits, brightness: Floats) -> Floats: ...
