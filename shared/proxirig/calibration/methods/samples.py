"""What the network learns from: the real drive, and many more rows from synthetic runs."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from proxirig.arrays import Floats, Mask
from proxirig.calibration.features.curves import NEAREST
from proxirig.calibration.methods.training_set import TrainingSet
from proxirig.calibration.sensor_model.stays import stays_from_drive
from proxirig.files.logs import SensorLog
from proxirig.graphs.state import Array

MAX_SAMPLES = 800_000  # of one ray at one reading
MAX_REAL = 150_000
ROWS_AT_ONCE = 10_000
STAY_SAMPLES = 0.5  # for each real one in a batch
STAY_ROWS = 0.2  # for each synthetic one

Examples = tuple[Array, Array]  # inputs [samples, inputs], and the log of the truth over reach
Featurise = Callable[[SensorLog], Iterator[Array]]  # [rows, rays, inputs], a part at a time


class TrainingRows(NamedTuple):
    synthetic: Examples
    real: Examples  # whole rows, in order; an unknown truth is NaN
    to_check: Examples  # further synthetic rows without faults, whole and in order
    stays: Examples | None = None  # at rest, made from the real rows

    def batch(self, size: int, real_share: float, random: np.random.Generator) -> Examples:
        inputs = np.empty((size, self.synthetic[0].shape[1]), np.float32)
        truth, real = np.empty(size, np.float32), round(real_share * size)
        sources = [(self.real, slice(real))]
        if self.stays:
            sources.append((self.stays, slice(real, real := round(real * (1 + STAY_SAMPLES)))))
        for source, part in (*sources, (self.synthetic, slice(real, size))):
            chosen = random.integers(max(len(source[1]), 1), size=len(truth[part]))
            while (unknown := np.isnan(source[1].take(chosen, 0, mode="clip"))).any():
                chosen[unknown] = random.integers(len(source[1]), size=unknown.sum())
            source[0].take(chosen, 0, inputs[part], "clip")
            source[1].take(chosen, 0, truth[part], "clip")
        return inputs, truth


def gather(
    training: TrainingSet, features: Featurise, rows: int, run_rows: int, *, at_rest: bool = False
) -> TrainingRows:
    random, reach, rays = training.random, training.robot.reach, len(training.robot.rays)

    rows, at_once = training.rows_for(rows), training.rows_for(ROWS_AT_ONCE)

    def sampled(log: SensorLog, labels: Floats, chosen: Mask) -> Iterator[Examples]:
        truth = np.log(np.clip(labels / reach, NEAREST, 1), dtype=np.float32)
        start = 0
        for inputs in features(log):
            part = slice(start, start := start + len(inputs))
            yield inputs[chosen[part]], truth[part][chosen[part]]

    def share_of(log: SensorLog, share: float) -> Iterator[Examples]:
        assert log.distances is not None
        chosen = random.random(log.distances.shape) < share
        return sampled(log, log.distances, chosen & np.isfinite(log.distances))

    # Neighbouring rows are near copies, so a share of many runs beats the whole of a few.
    wanted = min(MAX_SAMPLES, rows * rays)

    def all_parts() -> Iterator[Examples]:
        for done in range(0, rows, at_once):
            training.progress("Making synthetic runs", 0.1 + 0.25 * done / rows)
            log = training.synthetic.generate(at_once, run_rows, random, faults=True)
            yield from share_of(log, wanted / (rows * rays))

    def real() -> Iterator[Examples]:
        share = MAX_REAL / training.labels.size
        for dataset in training.datasets:
            chosen = dataset.trusted & (random.random(len(dataset.labels)) < share)
            chosen = chosen[:, None].repeat(rays, axis=1)
            yield from sampled(dataset.log, dataset.labels, chosen)

    def stays() -> Examples | None:
        odometry, models = training.odometry, training.sensor_models
        parts: list[Examples] = []
        for dataset in training.datasets:
            length = 1 + round(STAY_ROWS * rows * dataset.trusted.sum() / len(training.labels))
            if log := stays_from_drive(dataset, odometry, models, length, random):
                parts += share_of(log, 1)
        count = sum(len(truth) for _, truth in parts)
        return _joined(iter(parts), count) if count else None

    room = 4 * at_once * rays  # a synthetic log ends with a whole run, so it overshoots
    return TrainingRows(
        _joined(all_parts(), 2 * wanted + room),
        _joined(real(), 2 * MAX_REAL + room),
        _joined(share_of(training.elsewhere, 1), len(training.elsewhere.t) * rays),
        stays() if at_rest else None,
    )


def _joined(parts: Iterator[Examples], room: int) -> Examples:
    """Filled in place, since joining would double the memory. Room that is not used costs none."""
    first = next(parts)
    inputs, truth = (np.empty((room, *column.shape[1:]), np.float32) for column in first)
    end = 0
    for more_inputs, more_truth in chain([first], parts):
        place = slice(end, end := end + len(more_truth))
        inputs[place], truth[place] = more_inputs, more_truth
    return inputs[:end], truth[:end]
