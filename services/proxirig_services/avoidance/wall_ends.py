"""Track-before-detect for the ends of thin walls: a likelihood ratio for each place and direction
that such an end could have.

Every infrared reading is compared with the return that each hypothesis predicts. So the ratio falls
where a wall would have shown, stays at 1 along a line that has only been seen end-on, and rises
where returns too faint for an alarm agree. The hypotheses lie on a square that wraps round, so they
follow the robot without being copied.
"""

import math
from typing import Any

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from proxirig.arrays import Floats, Ints
from proxirig.world.poses import wrap
from proxirig_services.avoidance.geometry import BodyFrame, Places

HYPOTHESES = 16_384
# A low-discrepancy sequence steps by the powers of this root of x⁴ = x + 1.
ROOT = 1.2207440846057596
IN_USE = 0.45  # of the square's side: the radius within which hypotheses are kept
DEPTH = 0.4  # of the visible range: how far past the body that is
# Cosines of a wall's angle to the line of sight: past which it is followed, and is a hazard. A wall
# that shows more of its face is the distance model's to find.
FOLLOWED, HAZARDOUS = 0.55, 0.75
# A dark wall's return, square on: its level at the visible range, and the depth of the sensor
# behind its face, as a share of that range.
FAINTEST, RECESS = 1.4, 0.1
BEAM, BEAM_DEVIATION = np.radians(np.linspace(-12, 12, 5)), math.radians(8)
FALLOFF = 0.7  # the power of the cosine of incidence; Lambert's 1 is too steep for real surfaces
MAX_LOG_RATIO = 3.0
SPREAD = 0.4  # of a predicted return, as a share of it
IMMINENT = 0.085  # radii past the body within which an end counts as about to be reached
BEARINGS = 360
# The hazard that it drives into at the slalom's speed is a share of the usual one. That is a
# geometric mean over about USUAL_OVER readings, so that no room or robot brings it to a halt.
USUAL_OVER, USUAL_HAZARDS = 100, (0.08, 3.0)
# That share, by the slalom's speed in radii a second. A slow one takes many readings as it is.
PACES, TOLERATED = (1.15, 1.5), (1.0, 0.5)
SLOWEST, FASTEST = 0.1, 1.4  # shares of the slalom's speed


class WallEndState(Struct):
    log_ratios: NDArray[Any] = field(default_factory=lambda: np.zeros(HYPOTHESES, np.float32))
    # The mean ratio of the ends that the robot is about to reach: 1 if nothing is known of them,
    # and 0 if none can be there.
    hazard: float = 0.0
    usual_hazard: float = 0.1


class WallEndFilter:
    def __init__(self, origins: Places, angles: Floats, radius: float, visible: float) -> None:
        """The sensors' places and angles on the body, and how far they see a dark wall."""
        self._radius, self._visible = radius, visible
        self._side = (radius + DEPTH * visible) / IN_USE
        steps = np.arange(HYPOTHESES) * ROOT ** -np.arange(1.0, 4.0)[:, None] % 1
        self._x, self._y, turns = steps.astype(np.float32)
        self._along = np.exp(1j * math.tau * turns).astype(np.complex64)
        self._cos, self._sin = self._along.real.copy(), self._along.imag.copy()
        self._origins, self._axes = origins, np.exp(1j * angles)
        # For each bearing from the robot's centre, the sensor that looks most nearly there.
        ring = (radius + DEPTH * visible / 2) * np.exp(
            1j * math.tau * np.arange(BEARINGS) / BEARINGS
        )
        self._watching = np.abs(wrap(np.angle(ring[:, None] - origins) - angles)).argmin(axis=1)
        self._fan = np.exp(1j * BEAM).astype(np.complex64)[:, None]
        weights = np.exp(-0.5 * (BEAM / BEAM_DEVIATION) ** 2)
        self._weights = (weights / weights.sum()).astype(np.float32)

    def observe(
        self, state: WallEndState, frame: BodyFrame, levels: Floats, course: complex
    ) -> None:
        """`levels` are what nothing else explains, in deviations, or NaN for a failed sensor."""
        x, y = (
            (offset := own - np.float32(here / self._side % 1)) - np.rint(offset)
            for own, here in ((self._x, frame.here.real), (self._y, frame.here.imag))
        )
        away, outward = np.sqrt(x * x + y * y), x * self._cos + y * self._sin
        in_use, outside = away < IN_USE, away > self._radius / self._side
        state.log_ratios = ratios = state.log_ratios * in_use
        near = (in_use & outside & (outward > FOLLOWED * away)).nonzero()[0]
        ends, along = (x[near] + 1j * y[near]) * self._side, self._along[near]
        away, end_on = away[near] * self._side, outward[near] > HAZARDOUS * away[near]

        bearings = np.angle((ends + RECESS * self._visible * along) / frame.facing)
        sensors = self._watching.take(
            np.rint(bearings * (BEARINGS / math.tau)).astype(np.intp), mode="wrap"
        )
        predicted = self._returns(ends, along, sensors, frame.facing) * np.isfinite(levels)[sensors]
        level = np.nan_to_num(levels).astype(np.float32)[sensors]
        variance = 1 + (SPREAD * predicted) ** 2
        evidence = level**2 - (level - predicted) ** 2 / variance - np.log(variance)
        ratios[near] = updated = np.minimum(ratios[near] + evidence / 2, MAX_LOG_RATIO)

        closing = np.maximum((ends / course).real / away, 0) * end_on
        weights = closing * np.exp((self._radius - away) / (IMMINENT * self._radius))
        state.hazard = float(weights @ np.exp(updated) / weights.sum())
        bounded = float(np.clip(state.hazard, *USUAL_HAZARDS))
        state.usual_hazard *= (bounded / state.usual_hazard) ** (1 / USUAL_OVER)

    def speed_share(self, state: WallEndState, speed: float) -> float:
        """Of the slalom's `speed`. Going slower gives more readings of what is still in doubt."""
        tolerated = np.interp(speed / self._radius, PACES, TOLERATED)
        share = (tolerated * state.usual_hazard / (state.hazard + 1e-9)) ** 2
        return float(min(max(share, SLOWEST), FASTEST))

    def _returns(self, ends: Places, along: Places, sensors: Ints, facing: complex) -> Floats:
        """The level that each wall would give its sensor, by the inverse square law. In a wall's
        own frame it lies along the positive real axis."""
        origins, axes = ((facing * one).astype(np.complex64) for one in (self._origins, self._axes))
        turn = along.conj()
        start, rays = (origins[sensors] - ends) * turn, self._fan * (axes[sensors] * turn)
        grazing = np.abs(rays.imag)
        distance = np.abs(start.imag) / (grazing + 1e-9)
        met = (start.imag * rays.imag < 0) & (start.real + distance * rays.real > 0)
        falloff = (1 + RECESS) / (distance / self._visible + RECESS)
        returns: Floats = FAINTEST * (self._weights @ (met * grazing**FALLOFF * falloff**2))
        return returns
