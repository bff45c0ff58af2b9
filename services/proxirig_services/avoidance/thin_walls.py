"""Detection of thin walls met edge-on, by cell-averaging CFAR on raw reflective infrared.

Such a wall returns no echo, and so little light that a distance model reports it as far away or not
at all. What marks it is a peak in bearing: a reading that stands out of the sensor's noise, and out
of the readings taken just to either side. A peak gives no range, so it is taken to be near.
Returns too faint for an alarm go to the wall-end filter, which sets the slalom's speed.
"""

import cmath
import math

import numpy as np
from msgspec import Struct, field

from proxirig.arrays import Floats
from proxirig.bus.messages import Point, Ranges, Readings
from proxirig.calibration.layout import aligned, misalignment
from proxirig.world.margins import reflective_range
from proxirig.world.parts import PARTS, PER_METRE
from proxirig.world.poses import placements, wrap
from proxirig.world.robot import Robot
from proxirig_services.avoidance.geometry import BodyFrame, Places
from proxirig_services.avoidance.obstacle_map import FIRST_WEIGHT, Mark, ObstacleMap
from proxirig_services.avoidance.wall_ends import WallEndFilter, WallEndState

# In standard deviations of the noise: a return, with no caution and with full; and the strongest
# that a sonar's echo may explain.
THRESHOLDS, FAINT = (4.2, 2.8), 8.0
BY_HAND = 3.2  # the lowest threshold with no goal, where it cannot go round a false alarm
# In reaches: a ray whose low end is past EMPTY shows its sensor's background, and no obstacle past
# VISIBLE explains a return.
EMPTY, VISIBLE = 0.5, 0.6
WARM_UP, WINDOW = 6, 100  # readings of background: before it is used, and that it averages over
# Of the direction of travel: where a peak matters, with no caution and with the slalom's swings.
AHEAD = math.cos(math.radians(75)), math.cos(math.radians(130))
HISTORY = 24  # readings that supply reference cells
# Reference cells lie between these angles from a peak, and were taken within NEARBY radii of it.
GUARD, REFERENCE, NEARBY = math.radians(14), math.radians(34), 0.6
BROAD = 0.5  # a return is no peak if the reference cells on one side average this share of it
# Each recent peak past FREE_ALARMS raises the threshold by the factor BACK_OFF. So flicker, or a
# sensor that sees beyond the reach, causes about one alarm in ALARM_SPACING radii.
FREE_ALARMS, MAX_ALARMS, BACK_OFF, ALARM_SPACING = 2, 10, 1.3, 6.0
DECIDE_WITHIN = 0.3  # seconds
RANGE_SHARE, FARTHEST = 0.25, 0.09  # a peak is put at this share of `low`, or this many reaches
WEIGHTS = 0.15, FIRST_WEIGHT  # of its mark. With no caution, the next clear ray removes it.
# The range at which a dark wall fades into the noise: a share of the reach, and the most in metres.
VISIBLE_SHARE, FARTHEST_VISIBLE = 0.8, 0.2
# Levels past the first are checked against the map. The filter gets none past the second: those
# are the alarm's to judge.
CHECKED, STRONGEST = 1.5, 3.5
MASKING = 6.0  # a known obstacle's return past this level could hide that of a wall's end
# Up to this level, the mean of the cells between GUARD and WIDE is taken for a change of light.
DRIFT, WIDE = 0.9, math.radians(60)
FEW_CELLS = 20  # the mean of fewer reference cells is shrunk towards zero


class InfraredPeak(Struct):
    t: float
    place: Point
    viewpoint: Point
    bearing: float
    level: float


class DetectorState(Struct):
    # Of each sensor's background: the count of readings, their mean and their variance, and the
    # last low end of its ray.
    background: Floats = field(default_factory=lambda: np.empty((4, 0)))
    levels: Floats = field(default_factory=lambda: np.empty(0))  # above that, in deviations
    # The last readings: where from, and for each sensor the bearing and the level.
    viewpoints: Places = field(default_factory=lambda: np.empty(0, complex))
    cells: Floats = field(default_factory=lambda: np.empty((0, 2, 0)))
    undecided: list[InfraredPeak] = field(default_factory=list)
    alarms: float = 0.0  # a count of the peaks confirmed, which leaks as the robot travels
    ends: WallEndState = field(default_factory=WallEndState)

    def suspects(self, course: complex) -> bool:
        """Whether this course closes in on what may yet prove to be a peak."""
        return any((cmath.rect(1, peak.bearing) / course).real > 0 for peak in self.undecided)


class ThinWallDetector:
    def __init__(self, robot: Robot, caution: float) -> None:
        self._threshold, self._weight, self._ahead = (
            float(np.interp(caution, (0, 1), ends)) for ends in (THRESHOLDS, WEIGHTS, AHEAD)
        )
        # A sensor with a cut-off gives a strong return or none.
        self._columns = [
            column
            for column, sensor in enumerate(robot.sensors)
            if reflective_range(robot, sensor) and not sensor.cut_off
        ]
        sensors = [robot.sensors[column] for column in self._columns]
        self._names = [sensor.name for sensor in sensors]
        x, y, self._angles = placements(robot, sensors).T
        self._origins = x + 1j * y
        self._rays = misalignment(robot).argmin(axis=0)[self._columns]
        sonars = [(n, one) for n, one in enumerate(robot.sensors) if one.kind == "sonar"]
        self._sonars = [
            [(column, sonar) for column, sonar in sonars if along[column]]
            for along in aligned(robot)[self._rays]
        ]
        self._reach, self._radius = robot.reach, robot.chassis().radius
        self._caution, visible = caution, min(VISIBLE_SHARE * robot.reach, FARTHEST_VISIBLE)
        self._filter = None
        if sensors and caution:
            self._filter = WallEndFilter(self._origins, self._angles, self._radius, visible)

    def speed_share(self, state: DetectorState, speed: float) -> float:
        """Of the slalom's `speed`, given what may yet be in the way."""
        return self._filter.speed_share(state.ends, speed) ** self._caution if self._filter else 1.0

    def measure(self, state: DetectorState, readings: Readings | None, ranges: Ranges) -> None:
        """Sets `levels`, and updates the background."""
        state.levels = np.zeros(sensors := len(self._columns))
        if state.background.shape[1] != sensors:
            state.background, state.cells = np.zeros((4, sensors)), np.empty((0, 2, sensors))
            state.viewpoints = state.viewpoints[:0]
        if not sensors or not readings or readings.t != ranges.t:
            return
        count, mean, variance, last_low = state.background
        excess = np.take(readings.values, self._columns) - mean
        working = np.isfinite(excess) & [name not in ranges.faulty for name in self._names]
        excess[~working] = 0.0
        # Like sensors have like noise, so the others steady an estimate from few readings.
        noise = np.sqrt((variance + count @ variance / max(count.sum(), 1)) / 2) + 1e-9
        trust = (count >= WARM_UP) * count / (count + 2)  # the mean of few readings is rough too
        state.levels = trust * excess / noise
        # Judged by its own reading, an empty ray would be one whose noise happened to be low.
        low = np.take(ranges.low, self._rays)
        empty = working & (np.minimum(last_low, 2 * low) > EMPTY * self._reach)
        last_low[:] = low
        error = np.where(count > 4 * WARM_UP, excess.clip(-3 * noise, 3 * noise), excess)
        np.minimum(count + empty, WINDOW, out=count)
        gain = empty / np.maximum(count, 1)
        mean += gain * error
        # Of the upper half alone: a sensor that reads zero in the dark has no lower one.
        variance += np.minimum(2 * gain, 1) * ((count > 1) & (error > 0)) * (error**2 - variance)

    def detect(
        self,
        state: DetectorState,
        readings: Readings,
        ranges: Ranges,
        frame: BodyFrame,
        travel: complex,
        course: complex,
        obstacles: ObstacleMap,
        *,
        by_hand: bool = False,
    ) -> list[Mark]:
        """The ends of thin walls that are now confirmed. Peaks that may yet be stay `undecided`."""
        if not self._columns:
            return []
        here, bearings = frame.here, self._angles + cmath.phase(frame.facing)
        if len(state.viewpoints):
            travelled = abs(here - state.viewpoints.item(-1)) / self._radius
            state.alarms = max(0.0, state.alarms - travelled / ALARM_SPACING)
        threshold = max(self._threshold, BY_HAND * by_hand)
        threshold *= BACK_OFF ** max(0.0, state.alarms - FREE_ALARMS)
        state.viewpoints = np.append(state.viewpoints[1 - HISTORY :], here)
        state.cells = np.concatenate((state.cells[1 - HISTORY :], [(bearings, state.levels)]))
        levels, residuals = self._against_reference(state, here, bearings)
        residuals[[name in ranges.faulty for name in self._names]] = math.nan
        for sensor in ((levels > threshold) | (residuals > CHECKED)).nonzero()[0].tolist():
            level, bearing = levels.item(sensor), bearings.item(sensor)
            ray = int(self._rays[sensor])
            origin = here + frame.facing * self._origins.item(sensor)
            direction = cmath.rect(1, bearing)
            # A sonar hears all that gives a narrow return, but for a thin wall. So where there is
            # one, the map explains only what it hears.
            heard = self._echo(sensor, readings)
            explained = heard and level < FAINT
            if not explained and (heard or not self._sonars[sensor]):
                known = (obstacles.facing(direction, self._reach) - origin) / direction
                explained = self._in_beam(known, ranges.distance[ray])
            if explained:
                residuals[sensor] = 0.0 if level < MASKING else math.nan
            elif level > threshold and (direction / travel).real > self._ahead:
                along = min(RANGE_SHARE * ranges.low[ray], FARTHEST * self._reach)
                place = origin + along * direction
                points = (place.real, place.imag), (here.real, here.imag)
                state.undecided.append(InfraredPeak(ranges.t, *points, bearing, level))
        marks = self._decide(state, ranges.t)
        if self._filter:
            self._filter.observe(state.ends, frame, residuals, course)
        state.alarms = min(state.alarms + bool(marks), MAX_ALARMS)
        return marks

    def _against_reference(
        self, state: DetectorState, here: complex, bearings: Floats
    ) -> tuple[Floats, Floats]:
        """The levels for the alarm, less the drift of the room's light; and those for the filter,
        less any broad return too."""
        before, levels = self._cells_near(state, here)
        apart = np.abs(wrap(before.ravel() - bearings[:, None]))
        reference = (apart > GUARD) & (apart < WIDE)
        total = reference @ levels.ravel().clip(None, FAINT)
        broad = total / np.maximum(reference.sum(axis=1), FEW_CELLS)
        steady = state.levels - np.minimum(broad, DRIFT)
        narrow = np.where(broad > DRIFT, np.maximum(state.levels - 2 * broad, 0), steady)
        return steady, np.minimum(narrow, STRONGEST)

    def _cells_near(self, state: DetectorState, viewpoint: complex) -> Floats:
        """Their bearings and their levels."""
        nearby = np.abs(state.viewpoints - viewpoint) < NEARBY * self._radius
        cells: Floats = state.cells[nearby].transpose(1, 0, 2)
        return cells

    def _decide(self, state: DetectorState, now: float) -> list[Mark]:
        peaks, state.undecided, marks = state.undecided, [], []
        for peak in peaks:
            bearings, levels = self._cells_near(state, complex(*peak.viewpoint))
            apart = wrap(bearings - peak.bearing)
            sides = [levels[(one > GUARD) & (one < REFERENCE)] for one in (apart, -apart)]
            means = [float(side.mean()) for side in sides if side.size]
            if means and (
                max(means) > BROAD * peak.level or peak.level - min(means) < self._threshold
            ):
                continue
            if len(means) == 2 or abs(now - peak.t) > DECIDE_WITHIN:
                across = 1j * cmath.rect(1, peak.bearing)
                marks.append(Mark(complex(*peak.place), 0.0, across, self._weight, ranged=False))
            else:
                state.undecided.append(peak)
        return marks

    def _echo(self, sensor: int, readings: Readings) -> bool:
        """Whether a sonar along the same ray hears something that the infrared could see."""
        for column, sonar in self._sonars[sensor]:
            if (value := readings.values[column]) == sonar.too_near_code:
                return True
            if sonar.part and value not in (sonar.no_echo_code, sonar.disabled_code):
                return value / PER_METRE[PARTS[sonar.part].unit] < VISIBLE * self._reach
        return False

    def _in_beam(self, places: Places, distance: float) -> bool:
        """Whether one of these, in a sensor's frame, could make it read this distance."""
        along, aside = places.real, np.abs(places.imag)
        within = (along > 0) & (along < min(1.35 * distance, VISIBLE * self._reach))
        return bool((within & (aside < 0.3 * (along + self._radius))).any())
