"""Poses and sensor curves from nothing, by expectation-maximisation.

The particle filter finds a path under the present sensor model. The smoother refines that path and
the calibration, and the sensor model is learned again from it.
"""

from collections.abc import Iterator

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.calibration.labels.pen.grid import PenGrid
from proxirig.calibration.labels.pen.keyframes import Keyframes
from proxirig.calibration.labels.pen.likelihood import ReadingLevels, first_guess, log_likelihoods
from proxirig.calibration.labels.pen.particles import localise
from proxirig.calibration.labels.pen.smoother import Smoother
from proxirig.calibration.labels.pen.symmetry import PenSymmetry
from proxirig.world.poses import compose


class PenSolver:
    def __init__(self, grid: PenGrid, seed: int = 0) -> None:
        self.grid, self.symmetry = grid, PenSymmetry(grid.arena)
        self._random = np.random.default_rng(seed)

    def from_scratch(self, drive: Keyframes, scale: float = 1.0) -> Smoother:
        """`scale` is a first guess at the metres rolled for each one counted."""
        levels = ReadingLevels(drive.readings).of(drive.readings)
        likelihoods = first_guess(self.grid, drive, levels, self._random)
        correction, path = np.array([np.log(scale), 0, 0]), np.full((len(levels), 3), np.nan)
        for backwards in (False, True, False):
            path = self._path(drive, correction, levels, likelihoods, path, backwards)
            likelihoods = log_likelihoods(self._views(path), levels, 1.2)
        fit = Smoother(drive, self.grid.arena, path)
        fit.values[fit.wheels] = fit.means[fit.wheels] = correction
        fit.minimise(5)
        return self.extended(fit, drive, steps=8)

    def extended(self, known: Smoother, drive: Keyframes, steps: int) -> Smoother:
        """Localises a drive with the calibration of a stretch of it."""
        scale = ReadingLevels(known.drive.readings)
        examples = scale.of(_without_lags(known.drive, known.lags))
        likelihoods = log_likelihoods(self._views(known.poses), examples)
        levels, correction = scale.of(_without_lags(drive, known.lags)), known.values[known.wheels]
        path = np.full((len(levels), 3), np.nan)
        path[np.searchsorted(drive.t, known.drive.t)] = known.poses
        backwards = bool(np.isfinite(path[-1, 0]))
        path = self._path(drive, correction, levels, likelihoods, path, backwards)
        if not drive.linked.all():  # after a pause, the filter's first poses were a search
            path = self._path(drive, correction, levels, likelihoods, path, not backwards)
        fit = Smoother(drive, self.grid.arena, path)
        fit.start_from(known)
        fit.minimise(steps)
        return fit

    def oriented(self, fit: Smoother) -> Smoother:
        """The best of a solution and its rotations, in a pen that is only roughly symmetric."""
        pieces = fit.drive.pieces()
        for keys in [np.concatenate(pieces), *pieces[1:]]:
            # Each takes the same number of steps, so that misfits compare.
            rivals = [fit, *self.rotations(fit, keys)]
            for rival in rivals * (len(rivals) > 1):
                rival.minimise(2, tolerance=0.0)
            # Equal misfits leave the choice to the aspect, which the right one needs least.
            fit = min(rivals, key=lambda one: one.misfit() + 10 * abs(one.values[one.aspect.start]))
        return fit

    def rotations(self, fit: Smoother, keys: Ints) -> Iterator[Smoother]:
        """Copies with these keyframes turned by each of the pen's rough symmetries."""
        low, high = np.reshape(self.grid.arena.bounds(), (2, 2))
        (width, depth), centre = high - low, (low + high) / 2
        for rotation in self.symmetry.rough:
            rival = fit.copy()
            rival.poses[keys] = compose(rotation, fit.poses[keys])
            swaps_sides = abs(np.sin(rotation[2])) > 0.5
            aspect = np.log(depth / width) - fit.values[fit.aspect.start]
            if swaps_sides and len(keys) == len(fit.poses):
                rival.values[rival.aspect] = aspect
            elif swaps_sides:
                stretch = np.exp((fit.values[fit.aspect] - aspect) * [1, -1])
                rival.poses[keys, :2] = centre + (rival.poses[keys, :2] - centre) * stretch
            yield rival

    def _path(
        self,
        drive: Keyframes,
        correction: Floats,
        levels: Ints,
        likelihoods: Floats,
        earlier: Floats,
        backwards: bool,
    ) -> Floats:
        """Each piece starts at the pose that an `earlier` path has there, unless that is NaN."""
        order, axle = slice(None, None, -1 if backwards else 1), drive.odometry.axle
        reckoned = drive.odometry.path(correction)[drive.rows]
        path, restarts = np.empty_like(earlier), np.empty(len(earlier), bool)
        for piece in drive.pieces():
            keys = piece[order]
            path[keys], restarts[keys] = localise(
                self.grid,
                reckoned[keys],
                axle,
                levels[keys],
                likelihoods,
                earlier[keys[0]],
                self._random,
            )
            restarts[keys[0]] = True
        return self.symmetry.rejoined(path[order], restarts[order], reckoned[order])[order]

    def _views(self, poses: Floats) -> Ints:
        return self.grid.views(self.grid.cells(poses), poses[:, 2])


def _without_lags(drive: Keyframes, lags: dict[int, float]) -> Floats:
    """For each keyframe, the reading that was measured nearest to it."""
    readings, t = drive.readings.copy(), drive.t
    for sensor, lag in lags.items():
        measured = np.maximum.accumulate(t - drive.ages[:, sensor] - lag)
        nearest = np.rint(np.interp(t, measured, np.arange(len(t)))).astype(np.intp)
        readings[:, sensor] = drive.readings[nearest, sensor]
    return readings
