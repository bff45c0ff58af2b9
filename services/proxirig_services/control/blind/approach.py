"""A slow, head-on approach to a wall, stopped by looming: level ÷ (its rate of change per metre).

That length is the range for a ranging sensor, in whatever unit it reads, and about half the range
for reflective infrared, whatever its gain and the wall's colour. It grows again where a sensor
saturates or folds back. The robot holds the time to contact constant, so it slows as it closes in.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Floats, Ints
from proxirig.world.margins import TRIANGULATING
from proxirig.world.parts import PARTS
from proxirig.world.robot import Sensor
from proxirig_services.control.blind.geometry import WanderGeometry

WINDOWS = 1.4, 2.8, 4.5  # seconds over which infrared's slope is fitted; longer if it is noisy
INFRARED_TAU, KNOWN_TAU, RANGING_TAU = 5.5, 4.0, 2.5  # seconds: the looming length over the speed
SLOWEST, FIRST_SPEED, FASTEST = 0.004, 0.03, 0.1  # m/s
FALL_OFF = 1.6  # the least power of distance by which reflected light weakens
LAG_SHARE = 0.7  # the least power over the greatest, which is 2.3
FLATTENED = 1.3  # the looming length over its minimum, at which the response has levelled off
FAINT = 0.25  # of a part's `near`: below it, only noise makes the response seem to level off
FLAT_RANGE = 0.45  # the range at that point, in units of that minimum
MIN_GAIN = 1.5  # by which infrared must strengthen on the way, for its curve to be of use
UNSATURATED = 0.93  # of the highest level
MIN_CHANGE = 0.08  # of a range, before its slope is believed
FLAT_TRAVEL = 0.035  # metres over which a range must change
RANGE_PAD = 0.25  # margins that it backs off from the least range that it has read
SIGNIFICANT, SURE = 4.5, 13.0  # standard errors of a slope: to be believed, and to measure looming


class Trend(NamedTuple):
    """A straight line through levels against travel."""

    level: float  # at the last sample
    mean: float
    slope: float
    error: float  # the slope's standard error
    middle: float  # the mean travel

    def length(self, errors: float) -> float:
        """The looming length, were the slope greater by this many standard errors."""
        return self.mean / max(self.slope + errors * self.error, 1e-12)


class Approach(Struct, tag=True):
    """The robot has turned so that the group's first sensor faces the wall."""

    floor: float = 0.0  # infrared's level with nothing in view, where that is known
    travel: float = 0.0  # along the wall's normal
    samples: list[tuple[float, float, float]] = field(default_factory=list)  # t, travel, level
    speed: float = 0.0
    # The travel, the looming length, and that of the level's part above the floor.
    lengths: list[tuple[float, float, float]] = field(default_factory=list)
    slope: float = 0.0  # of a ranging sensor: its units in a metre
    wall_at: float = math.inf  # the travel at which the sensor would touch the wall
    agreed_at: float = 0.0  # the time of the last range that lay on the line
    rest_at: float | None = None  # once it has stopped: the travel to back off to
    ended: bool = False

    @property
    def succeeded(self) -> bool:
        return self.wall_at < math.inf

    def observe(
        self, geometry: WanderGeometry, group: Ints, t: float, ahead: float, level: float
    ) -> None:
        self.travel += ahead * math.cos(geometry.angles[group[0]])
        if self.rest_at is None:
            self.samples.append((t, self.travel, level))
            sensor = geometry.robot.sensors[group[0]]
            target = geometry.margin + float(geometry.insets[group[0]])
            if sensor.kind == "infrared":
                self._follow_intensity(sensor, geometry.robot.reach, target)
            else:
                rated = PARTS[sensor.part].nearest + 0.4 * geometry.margin if sensor.part else 0.0
                self._follow_range(geometry, geometry.period(group), max(target, rated))
        if self.rest_at is not None:
            excess = self.travel - self.rest_at
            self.speed, self.ended = -min(FIRST_SPEED, SLOWEST + 2 * excess), excess < 0.001

    def _follow_intensity(self, sensor: Sensor, reach: float, target: float) -> None:
        samples = np.array(self.samples[-250:])
        ages, level = samples[-1, 0] - samples[:, 0], float(samples[-1, 2])
        # A reading that jumps up from a cut-off of zero says nothing about the slope.
        spans = (samples[ages < window] for window in WINDOWS if ages[0] > 0.6 * window)
        trends: list[Trend] = []
        for span in (one for one in spans if one[:, 2].min() > 0):
            if not (trends and trends[-1].slope > SURE * trends[-1].error):
                trends += filter(None, [_fit(span, 1.0)])
        if trends:
            self._follow_looming(trends[0], trends[-1], sensor, reach, target)
        else:
            self._accelerate_to(min(FIRST_SPEED, 0.15 * reach))
        unmeasured = not self.lengths
        if self.travel > (0.7 if unmeasured else 3) * reach or (
            unmeasured and sensor.is_near(level)
        ):
            self._give_up()

    def _follow_looming(
        self, latest: Trend, steady: Trend, sensor: Sensor, reach: float, target: float
    ) -> None:
        """`steady` is over as long a window as the noise needs. A known shape of response is
        followed until it levels off. An unknown one may do that only at contact."""
        part = PARTS[sensor.part] if sensor.part else None
        left, known = math.inf, bool(part) or reach > TRIANGULATING
        if steady.slope > SURE / 2 * steady.error and steady.mean > 0:
            length = steady.length(-1)
            self.lengths.append((steady.middle, length, length * (1 - self.floor / steady.mean)))
            power = FALL_OFF if known else self._cautious_power()
            left = power * steady.length(-2) - LAG_SHARE * (self.travel - steady.middle)
        shortest = min((one[1] for one in self.lengths), default=math.inf)
        rising = shortest < 0.8 * reach and self._gain() > MIN_GAIN
        # A noisy slope gets many chances to dip, so it must dip further, or for longer.
        errors = 2.0 if latest.error * SURE / 2 < latest.mean / shortest else 3.5
        present = max(latest.length(errors), min(latest.length(1), steady.length(2)))
        faint = part and part.near and latest.level < FAINT * part.near
        levelled = rising and not faint and present > FLATTENED * shortest
        if left <= target:
            self._stop_by_intensity(max(left, 0.7 * target), 1.0)
        elif levelled or (rising and not known and self._stopped_falling(latest)):
            self._stop_by_intensity(
                max(target, FLAT_RANGE * shortest), UNSATURATED if levelled else 1.0
            )
        elif latest.slope < -SIGNIFICANT * latest.error:
            self._give_up()
        else:
            length = min(latest.length(-1), steady.length(-1), shortest, 0.7 * reach)
            self._accelerate_to(length / (KNOWN_TAU if known else INFRARED_TAU))

    def _cautious_power(self) -> float:
        """An amplifier may compress the signal. The looming length then falls faster."""
        middle, _, length = self.lengths[-1]
        longer = [one for one in self.lengths if one[2] > 1.6 * length]
        if not longer or self._gain() < 2 * MIN_GAIN:
            return FALL_OFF
        power = (middle - longer[-1][0]) / (longer[-1][2] - length)
        return min(FALL_OFF, max(0.45, 0.5 * power**2))

    def _stopped_falling(self, trend: Trend) -> bool:
        """Under any power law, the looming length falls by a sixth over 0.45 of itself."""
        length = trend.length(1.3)
        earlier = [one for at, one, _ in self.lengths if at < trend.middle - 0.45 * length]
        return bool(earlier) and trend.slope > SURE * trend.error and length > 0.86 * earlier[-1]

    def _gain(self) -> float:
        levels = [level for _, _, level in self.samples[:5] + self.samples[-5:]]
        return float(
            (np.median(levels[-5:]) - self.floor)
            / max(float(np.median(levels[:5])) - self.floor, 1e-9)
        )

    def _stop_by_intensity(self, range_left: float, share: float) -> None:
        """It backs off to where the level first reached this `share` of its highest."""
        self.wall_at, self.rest_at = self.travel + range_left, self.travel
        _, travel, levels = np.array(self.samples).T
        smooth = np.convolve(np.nan_to_num(levels), np.ones(3) / 3, "valid")
        if self._gain() < MIN_GAIN:
            self._give_up()
        elif share < 1:
            self.rest_at = float(travel[1 + np.argmax(smooth >= share * smooth.max())])

    def _follow_range(self, geometry: WanderGeometry, period: float, target: float) -> None:
        samples, margin, reach = np.array(self.samples), geometry.margin, geometry.robot.reach
        (now, _, level), seconds = self.samples[-1], float(np.ptp(samples[:, 0]))
        heard = -samples[np.isfinite(samples[:, 2]), 2]
        expected = self.slope * (self.wall_at - self.travel)
        if not self.succeeded or abs(-level - expected) < 0.2 * expected + 0.02 * self.slope:
            self.agreed_at = now
            trend = _fit(samples, max(1.0, period * len(samples) / max(seconds, period)))
            sure = trend and trend.slope > SIGNIFICANT * trend.error
            if trend and sure and trend.slope * self.travel > MIN_CHANGE * -trend.level:
                self.slope, self.wall_at = trend.slope, self.travel - trend.level / trend.slope
        # Within its blind zone a sensor repeats its least reading, or jumps, or hears nothing.
        stretch = max(FLAT_TRAVEL, 4.5 * period * self.speed)
        lately = samples[samples[:, 1] > self.travel - stretch, 2].clip(-1e9, 1e9)
        slope = 0.2 * self.slope or (np.median(heard) / (3 * reach) if len(heard) else 0.0)
        stuck = self.travel > stretch and np.ptp(lately) <= slope * stretch
        if not self.succeeded:
            self._accelerate_to(FIRST_SPEED)
            halved = len(heard) > 6 and np.median(heard[-3:]) < 0.5 * np.median(heard[:3])
            unheard = seconds > 0.5 + 3 * period and len(heard) < len(samples) / 2
            if stuck or halved or unheard or self.travel > geometry.radius + 0.2 * reach:
                self._give_up()
            return
        left = self.wall_at - self.travel
        self._accelerate_to(left / (RANGING_TAU + 3 * period))
        blind = stuck or now - self.agreed_at > 0.2 + 3.5 * period
        if blind or left <= target:
            nearest = max(left, float(np.sort(heard)[2]) / self.slope)
            self.rest_at = self.wall_at - nearest - (0.8 if blind else RANGE_PAD) * margin
            if self.rest_at < -0.5 * self.wall_at:  # the floor is free that far on every side
                self._give_up()

    def _accelerate_to(self, speed: float) -> None:
        self.speed = max(SLOWEST, min(speed, 1.12 * self.speed, FASTEST))

    def _give_up(self) -> None:
        self.wall_at, self.rest_at = math.inf, 0.0


def _fit(samples: Floats, repeats: float) -> Trend | None:
    """Least squares, after Tukey's resistant line has picked out the outliers.

    Each measurement appears in `repeats` successive samples.
    """
    _, x, y = samples[np.isfinite(samples[:, 2])].T
    third = len(x) // 3
    if third < 2 or (span := np.median(x[-third:]) - np.median(x[:third])) <= 0:
        return None
    residuals = y - x * (np.median(y[-third:]) - np.median(y[:third])) / span
    residuals = np.abs(residuals - np.median(residuals))
    inliers = residuals <= 4 * np.quantile(residuals, 0.75) + 1e-9
    dx, dy = x[inliers] - x[inliers].mean(), y[inliers] - (mean := y[inliers].mean())
    if (freedom := len(dx) / repeats - 2) < 3 or not dx.any():
        return None
    slope = dx @ dy / (dx @ dx)
    # The median filter makes neighbours alike, which the factor of 2.7 allows for.
    squares = np.sum((dy - slope * dx) ** 2)
    error, level = (
        math.sqrt(2.7 * squares / freedom / (dx @ dx)),
        mean + slope * (x[-1] - x[inliers].mean()),
    )
    return Trend(float(level), float(mean), float(slope), error, float(x[inliers].mean()))
