"""A robot at rest at one place after another, as when it is switched on or carried.

A calibration drive never stands, so a network would meet this state only in use. It needs many
places to learn from, and real readings among them: the sensor model is never exact, and at rest
what it gets wrong looks like a darker and nearer surface.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proxirig.arrays import Floats, Ints, Mask
from proxirig.calibration.dataset import Dataset
from proxirig.calibration.motion import Odometry
from proxirig.calibration.sensor_model.sensor import SensorModel
from proxirig.files.logs import SensorLog

SHORTEST, LONGEST = 2, 80  # rows at one place; log-uniform between them
# For so many rows it is switched on at each place. For as many again it is carried, and so
# remembers the places before.
SPELL_ROWS = 500
LABELLED = 0.15  # the share of a stay's labels that is kept, since its rows are near copies


class Stays(NamedTuple):
    """Each is [rows]."""

    number: Ints  # of the stay, from 0 on
    restarts: Mask  # the rows that come after a gap

    def among(self, places: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each row, its stay's random choice of the places."""
        chosen: np.ndarray = random.choice(places, self.number[-1] + 1)[self.number]
        return chosen

    def thinned(self, labels: Floats, random: np.random.Generator) -> Floats:
        kept = self.restarts[:, None] | (random.random(labels.shape) < LABELLED)
        return np.where(kept, labels, np.nan)


def random_stays(rows: int, random: np.random.Generator) -> Stays:
    ends = np.cumsum(np.exp(random.uniform(np.log(SHORTEST), np.log(LONGEST), rows)))
    number = ends.searchsorted(np.arange(rows))
    switched_on = (np.arange(rows) / SPELL_ROWS + random.uniform(0, 2)) % 2 < 1
    return Stays(number, switched_on & (np.diff(number, prepend=0) > 0))


def stays_from_drive(
    dataset: Dataset,
    odometry: Odometry,
    models: Sequence[SensorModel | None],
    rows: int,
    random: np.random.Generator,
) -> SensorLog | None:
    """A labelled log of stays at poses of the real drive, if it has any unbroken stretch.

    Each reading is the one taken at that pose or one next to it, so the noise is real too.
    """
    log, period = dataset.log, odometry.period
    late = np.array([round(m.timing.mean_age(period) / period) if m else 0 for m in models])
    places = np.flatnonzero(dataset.trusted[1 : -1 - late.max()]) + 1
    span = log.t[places + late.max() + 1] - log.t[places - 1]
    places = places[(span > 0) & (span < 2 * (late.max() + 2) * period)]
    if not (log.timed and places.size):
        return None
    stays = random_stays(rows, random)
    at = stays.among(places, random)
    taken = at[:, None] + late + random.integers(-1, 2, (rows, 1))
    return SensorLog(
        np.cumsum(np.where(stays.restarts, 2 * odometry.longest_step, period)),
        np.take_along_axis(log.readings, taken, 0),
        None if log.ambient is None else np.take_along_axis(log.ambient, taken, 0),
        velocity=np.zeros((rows, 2)),
        distances=stays.thinned(dataset.labels[at], random),
    )
