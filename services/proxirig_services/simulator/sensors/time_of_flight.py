"""ST's time-of-flight sensors, which time the light that comes back from all of a cone."""

import math
from dataclasses import dataclass

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.world.parts import PER_METRE
from proxirig.world.poses import wrap
from proxirig.world.rays import RayHits
from proxirig_services.simulator.sensors.beams import FreeRunningGroup, MountedParts

MOUNT_ERROR_DEG = 1.5
NOISE, FAINT_NOISE = 0.0015, 0.03  # metres; and the share of the distance added at the weakest
FLICKER = 0.15  # of the signal, which blurs the distance at which a target is lost
ROW = math.radians(45)  # that the zones of one chip span


@dataclass(frozen=True)
class TimeOfFlightPhysics:
    period: float
    field_deg: float
    rays: int
    zoned: bool = False
    resolution: float = math.inf  # metres between targets that it tells apart, and does not average


PHYSICS = {
    "vl53l0x": TimeOfFlightPhysics(period=0.033, field_deg=25.0, rays=15),
    "vl53l1x": TimeOfFlightPhysics(period=0.1, field_deg=27.0, rays=15),
    "vl53l5cx": TimeOfFlightPhysics(
        period=1 / 15, field_deg=45 / 8, rays=4, zoned=True, resolution=0.6
    ),
}


class TimeOfFlight(FreeRunningGroup):
    def __init__(self, mounted: MountedParts) -> None:
        self._physics = physics = PHYSICS[mounted.part.name]
        across = (2 * np.arange(physics.rays) + 1) / physics.rays - 1
        fan = across * math.radians(physics.field_deg / 2)
        count, angles = len(mounted.columns), mounted.mounts[:, 2]
        chips = _chips(mounted) if physics.zoned else np.arange(count)
        super().__init__(mounted, fan, mounted.mount_errors(MOUNT_ERROR_DEG)[chips], physics.period)
        # A zone is lit evenly. A round cone is brightest, and tallest, in its middle.
        weights = np.ones(physics.rays) if physics.zoned else 1 - across**2
        self._weights = weights / weights.sum()
        # A zone reports depth along its chip's axis, not distance along its own.
        axes = np.array([np.angle(np.exp(1j * angles[chips == chip]).sum()) for chip in chips])
        self._scales = np.cos(angles - axes) * (1 + mounted.spread(0.06)[chips])
        self._offsets = mounted.spread(0.05)[chips]

    def _measure(self, hits: RayHits, brightness: Floats) -> Floats:
        part, random = self.part, self._random
        distance = hits.distance.clip(part.nearest, 1e3)
        # In units of the weakest signal that gives a range: a white wall at the rated range.
        returns = self._weights * brightness * (part.farthest / distance) ** 2
        strongest = np.take_along_axis(distance, returns.argmax(axis=1)[:, None], axis=1)
        returns *= np.abs(distance - strongest) < self._physics.resolution
        signal = np.maximum(returns.sum(axis=1), 1e-9)
        mean = (returns * distance).sum(axis=1) / signal
        noise = random.normal(size=len(mean)) * (NOISE + FAINT_NOISE * mean / np.sqrt(signal))
        metres = np.maximum(self._scales * mean + self._offsets + noise, 0.0)
        found = signal * random.lognormal(0, FLICKER, len(mean)) > 1
        return np.where(found, (PER_METRE[part.unit] * metres).round(), self._no_echo)


def _chips(mounted: MountedParts) -> Ints:
    """For each zone, the first zone of its chip.

    A chip's zones follow one another in the profile, share a `position`, and make up one row.
    """
    sensors, angles, chips = mounted.sensors, mounted.mounts[:, 2].tolist(), [0]
    for zone in range(1, len(sensors)):
        first = chips[-1]
        together = sensors[zone].position == sensors[first].position
        span, gap = (abs(wrap(angles[zone] - angles[other])) for other in (first, zone - 1))
        chips.append(first if together and span < ROW * 15 / 16 and gap < ROW / 3 else zone)
    return np.array(chips)
