"""Fits intensity sensors, such as reflected infrared: any response curve, and a shared beam."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from proxirig.arrays import Floats
from proxirig.calibration.sensor_model.beam import FAR, PATTERNS, Beam, ReturnStrength, typical_beam
from proxirig.calibration.sensor_model.observations import CENTRE, Observations
from proxirig.calibration.sensor_model.response import (
    EmpiricalResponse,
    MedianCurve,
    misfit,
    noise_of,
)
from proxirig.calibration.sensor_model.search import (
    HALF_ANGLES_DEG,
    MIN_ROWS,
    BeamSearch,
    with_known_slant,
)
from proxirig.calibration.sensor_model.sensor import AmbientModel, SensorModel
from proxirig.world.robot import Robot

FALLOFFS = (0, 0.25, 0.5, 0.75, 1, 1.5, 2)
GLOSSES = (0, 0.15, 0.3, 0.6, 1, 2)
REFLECTANCES = np.geomspace(0.4, 2.5, 25)
MIN_AMBIENT = 20  # rows with an ambient reading


def fit_curves(
    robot: Robot, seen: dict[int, Observations], reflectance: Floats
) -> dict[int, SensorModel]:
    first, reach = robot.sensors[next(iter(seen))], robot.reach
    beams, turns, surfaces = [typical_beam(first)], dict.fromkeys(seen, 0.0), 0.0

    def effective(number: int) -> Floats:
        fan = seen[number].fan(beams[0].fan_deg + turns[number], reflectance)
        return beams[0].effective(fan, reach)

    lights = dict.fromkeys(seen, AmbientModel())
    for number, observed in seen.items() if first.kind == "infrared" else ():
        gain, usual, _ = lights[number] = _fit_ambient(observed, effective(number))
        shift = gain * np.nan_to_num(observed.ambient - usual)
        seen[number] = replace(observed, readings=observed.readings - shift)
    if first.kind == "infrared" and (slanted := with_known_slant(seen)):
        search = IntensitySearch(list(slanted.values()), beams[0], reflectance, reach)
        search.improve_reflectance()
        search.improve_beam()
        surfaces = search.improve_reflectance()
        search.improve_turns()
        beams = search.plausible_beams(PATTERNS)
        turns |= dict(zip(slanted, search.turns_deg.tolist(), strict=True))
    return {
        n: SensorModel(
            beams,
            EmpiricalResponse(effective(n), observed.readings, robot.sensors[n], reach),
            turns[n],
            light=lights[n],
            surfaces=surfaces,
        )
        for n, observed in seen.items()
    }


class IntensitySearch(BeamSearch):
    def __init__(
        self, seen: list[Observations], beam: Beam, reflectance: Floats, reach: float
    ) -> None:
        super().__init__(seen, beam, reflectance, reach)
        self._noise = [
            noise_of(self._effective(n, beam), s.readings) for n, s in enumerate(self._seen)
        ]
        self._costs: dict[Hashable, float] = {}

    def improve_beam(self) -> None:
        # A wide beam and a steep fall-off nearly cancel on a wall, so they are tried together.
        self._vary(half_angle_deg=(0, 7.5, 15, 25), falloff=(0, 0.5, 1))
        self._vary(gloss=GLOSSES)
        self.improve_turns()
        # The measured signal depends on the beam, so either start may end in a local minimum.
        found = []
        for start in (self.beam, Beam("total", 15, "lobed")):
            self.beam = start
            for _ in range(2):
                self.beam = replace(self.beam, signal=self._signal())
                self._refine()
            found += [replace(self.beam, signal=signal) for signal in (self._signal(), None)]
        self.beam = min(found, key=self._cost)
        self._refine()

    def improve_reflectance(self) -> float:
        """In place. Returns the spread of its logarithm over what the sensors saw."""
        costs = np.zeros((len(REFLECTANCES), len(self.reflectance)))
        counts = np.zeros(len(self.reflectance))
        for number, (observed, noise) in enumerate(zip(self._seen, self._noise, strict=True)):
            effective = self._effective(number, self.beam)
            curve, near = MedianCurve(effective, observed.readings), effective < self._reach
            obstacle = observed.obstacle[CENTRE, near] % len(counts)
            counts += np.bincount(obstacle, minlength=len(counts))
            fan = observed.rows(np.flatnonzero(near)).fan(
                self.beam.fan_deg + self.turns_deg[number], self.reflectance
            )
            for cost, factor in zip(costs, REFLECTANCES, strict=True):
                shaded = fan._replace(reflectance=fan.reflectance * factor)
                residual = observed.readings[near] - curve(self.beam.effective(shaded, self._reach))
                cost += np.bincount(obstacle, np.log(np.abs(residual) + noise), len(counts))
        counts[-1] = 0
        known = counts >= MIN_ROWS
        if not known.any():
            return 0.0
        logs = np.log(self.reflectance[known] * REFLECTANCES[costs.argmin(axis=0)][known])
        logs -= np.average(logs, weights=counts[known])
        self.reflectance[known] = np.exp(logs)
        return float(np.sqrt(np.average(logs**2, weights=counts[known])))

    def _refine(self) -> None:
        self._vary(half_angle_deg=self._near(HALF_ANGLES_DEG, "half_angle_deg"), pattern=PATTERNS)
        self._vary(gloss=self._near(GLOSSES, "gloss"), falloff=self._near(FALLOFFS, "falloff"))
        widths = self._near(HALF_ANGLES_DEG, "half_angle_deg")
        self._vary(half_angle_deg=widths, falloff=self._near(FALLOFFS, "falloff"))

    def _signal(self) -> ReturnStrength:
        """The sensors' mean response, as a share of its greatest."""
        distance = np.geomspace(0.005, 2 * FAR, 300) * self._reach
        strength = 1e-5 * self._reach / distance
        for number, observed in enumerate(self._seen):
            readings = MedianCurve(self._effective(number, self.beam), observed.readings)(distance)
            rise = np.abs(readings - readings[-1])
            strength += np.maximum.accumulate(rise[::-1])[::-1] / max(rise.max(), 1e-9)
        return ReturnStrength(distance, strength)

    def _cost(self, beam: Beam) -> float:
        """Cached, since coordinate descent comes back to the same beams."""
        given = self.turns_deg, self.reflectance, *(beam.signal or ())
        if (key := (beam, *(array.tobytes() for array in given))) not in self._costs:
            self._costs[key] = super()._cost(beam)
        return self._costs[key]

    def _cost_of(self, number: int, beam: Beam, turn_deg: float | None = None) -> float:
        effective = beam.effective(self._fan(number, beam, turn_deg), self._reach)
        return misfit(effective, self._seen[number].readings, self._noise[number])


def _fit_ambient(observed: Observations, effective: Floats) -> AmbientModel:
    """The slope of reading on ambient reading, where there is little else to see."""
    rows = np.isfinite(observed.ambient) & (effective >= np.median(effective))
    if rows.sum() < MIN_AMBIENT or not np.ptp(observed.ambient[rows]):
        return AmbientModel()
    ambient, readings = observed.ambient[rows], observed.readings[rows]
    usual, gain = float(ambient.mean()), 0.0
    ambient = ambient - usual
    for _ in range(3):
        unlit = readings - gain * ambient
        residual = unlit - MedianCurve(effective[rows], unlit)(effective[rows])
        gain += float(residual @ ambient / (ambient @ ambient))
    # Under steady light the slope is one of noise on noise, and would do harm when light changes.
    significant = abs(gain) * np.linalg.norm(ambient) > 4 * residual.std()
    return AmbientModel(gain, usual, float(ambient.std())) if significant else AmbientModel()
