"""Rough look-up tables from a sensor's level to the gap between the body and a wall it faces.

One sensor's table comes from an approach. A turn at the approach's end shows the same wall to
every other sensor, which carries the table over to them. The tables err on the near side.
"""

import math

import numpy as np
from msgspec import Struct

from proxirig.arrays import Floats, Ints, Mask
from proxirig.world.parts import PARTS, PER_METRE
from proxirig_services.control.blind.approach import RANGE_PAD, Approach
from proxirig_services.control.blind.geometry import WanderGeometry
from proxirig_services.control.blind.panorama import Panorama

INCIDENCES = np.radians([0.0, 15.0, 30.0, 46.0])
KNOTS = 14
DARKER = 1.25  # another wall may return this much less light than the one that was approached
FAINTEST = 0.25  # of the lead sensor's signal: a sensor with less is dead or points elsewhere
# The gap that is taken to be free when a sensor detects nothing.
INFRARED_CLEAR = 0.9  # of the gap at its faintest signal
RANGING_CLEAR, UNLEARNT_CLEAR = 0.4, 0.35  # of the reach


class ProximityCurves(Struct):
    sensors: Ints  # the profile's indices of those that guide the robot
    levels: Floats  # [sensors, knots], rising
    gaps: Floats  # [knots], falling
    clear: Floats  # [sensors]: the gap that is taken to be free when one detects nothing
    limit: float  # the least gap that the robot may drive to
    slant: Floats  # at each of INCIDENCES: the least true range over the apparent one
    reserve: float = 0.0  # how far short of the limit the allowance for darker walls stops it

    def read(self, levels: Floats) -> tuple[Floats, Mask]:
        """Each guiding sensor's gap, NaN if it gave no answer, and whether it detects a wall."""
        own = levels[self.sensors]
        gaps = np.array(
            [np.interp(x, knots, self.gaps) for x, knots in zip(own, self.levels, strict=True)]
        )
        detected = own > self.levels[:, 0]
        return np.where(detected | np.isnan(own), gaps, self.clear), detected


def threshold_curves(geometry: WanderGeometry, panorama: Panorama, attempt: int) -> ProximityCurves:
    """For infrared that has seen no wall yet: anything above the noise counts as touching.

    An earlier attempt ended where a scan showed nothing, so each one takes a higher threshold.
    """
    alive = np.isfinite(panorama.floors)
    noise = (1 + 0.6 * (attempt - 1)) * panorama.noise[alive, None]
    cut_offs = (1 + 0.15 * (attempt - 1)) * panorama.cut_offs[alive, None] * (attempt > 1)
    levels = (
        panorama.floors[alive, None] + np.maximum(6 * noise, cut_offs) * [1, 1.3] + [1e-9, 2e-9]
    )
    reach = geometry.robot.reach
    clear, slant = np.full(len(levels), UNLEARNT_CLEAR * reach), np.cos(INCIDENCES)
    return ProximityCurves(
        panorama.group[alive],
        levels,
        np.array([UNLEARNT_CLEAR * reach, 0]),
        clear,
        0.1 * reach,
        slant,
    )


def learn_curves(
    geometry: WanderGeometry, approach: Approach, panorama: Panorama, wall: float
) -> ProximityCurves | None:
    """`panorama` was taken where the approach ended, before a wall at the bearing `wall`."""
    inset = float(geometry.insets[panorama.group[0]])
    gap = approach.wall_at - approach.travel - inset
    learn = _ranging_curves if panorama.ranging else _intensity_curves
    curves = learn(geometry, approach, panorama, wall, gap)
    return curves if panorama.group[0] in curves.sensors else None


def _ranging_curves(
    geometry: WanderGeometry, approach: Approach, panorama: Panorama, wall: float, gap: float
) -> ProximityCurves:
    group, reach = panorama.group, geometry.robot.reach
    part = geometry.robot.sensors[group[0]].part
    slope = PER_METRE.get(PARTS[part].unit, approach.slope) if part else approach.slope
    levels = panorama.levels_towards(wall, math.radians(13))
    # A sensor that reads long is corrected. One that reads short only keeps the robot farther off.
    offsets = np.maximum(-levels / slope - gap, geometry.insets[group])
    alive = np.isfinite(levels) & (offsets - geometry.insets[group] < gap)
    # Nearer than the approach went, the sensor may stop following. So there the table falls faster.
    pad = RANGE_PAD * geometry.margin
    knots = -slope * (np.array([2 * reach, gap, gap - pad, 0.0]) + offsets[alive, None])
    gaps = np.array([2 * reach, gap, gap - 1.8 * pad, 0.0])
    # A sonar hears a wall only square on, so its silence says nothing about a slanted one.
    slant = np.array(
        [1.0, 0.0, 0.0, 0.0] if geometry.kind(group) == "sonar" else [1, 0.95, 0.9, 0.85]
    )
    clear = np.full(len(knots), RANGING_CLEAR * reach)
    return ProximityCurves(group[alive], knots, gaps, clear, gap, slant)


def _intensity_curves(
    geometry: WanderGeometry, approach: Approach, panorama: Panorama, wall: float, gap: float
) -> ProximityCurves:
    samples = np.array(approach.samples)
    samples = samples[np.isfinite(samples[:, 2]) & (samples[:, 2] > 0)]
    chunks = np.array_split(samples, min(KNOTS, len(samples)))
    _, travel, levels = np.array([np.median(chunk, axis=0) for chunk in chunks]).T
    signals = panorama.levels_towards(wall) - panorama.floors
    # As shares of the signal at the approach's end, and with one knot on the way to contact.
    shares = np.maximum.accumulate(levels - panorama.floors[0]) / max(signals[0], 1e-9)
    gaps = gap + approach.travel - travel
    before = (shares < 1) & (gaps > gap)
    shares, gaps = np.r_[shares[before], 1.0, 1.05 * DARKER], np.r_[gaps[before], gap, 0.5 * gap]
    alive = signals > FAINTEST * signals[0]
    knots = signals[alive, None] * shares / DARKER + 1e-9 * np.arange(len(gaps))
    least = np.maximum(4 * panorama.noise, panorama.cut_offs)[alive]
    faintest = np.array([np.interp(x, own, gaps) for x, own in zip(least, knots, strict=True)])
    clear = np.maximum(INFRARED_CLEAR * faintest, gap + 0.5 * geometry.margin)
    knots = (
        np.maximum(knots, least[:, None])
        + 1e-9 * np.arange(len(gaps))
        + panorama.floors[alive, None]
    )
    slant = _slant(geometry, panorama, wall, gap, (shares * signals[0] + panorama.floors[0], gaps))
    reserve = float(np.interp(1 / DARKER, shares, gaps)) - gap
    return ProximityCurves(panorama.group[alive], knots, gaps, clear, gap, slant, reserve)


def _slant(
    geometry: WanderGeometry,
    panorama: Panorama,
    wall: float,
    gap: float,
    table: tuple[Floats, Floats],
) -> Floats:
    """How much nearer a slanted wall is than it seems. On one side a corner may brighten it."""
    inset = float(geometry.insets[panorama.group[0]])
    true = (gap + geometry.radius) / np.cos(INCIDENCES) - geometry.radius + inset
    dimmer = [
        min(panorama.levels_towards(wall + side * angle, math.radians(4))[0] for side in (-1, 1))
        for angle in INCIDENCES
    ]
    ratios = np.nan_to_num(true / (np.interp(dimmer, *table) + inset), nan=0.5)
    slant: Floats = np.minimum.accumulate(np.r_[1.0, ratios[1:].clip(0.3, 0.95)])
    return slant
