"""What every fit of a sensor's curve is built from: binned statistics and linear interpolation."""

from dataclasses import dataclass

import numpy as np

from proxirig.arrays import Floats, Ints


@dataclass
class PiecewiseLinear:
    """Linear interpolation between rising `knots`, and constant beyond them."""

    knots: Floats
    values: Floats

    def __call__(self, x: Floats) -> Floats:
        return np.interp(x, self.knots, self.values)


class Bins:
    """Rows grouped by equal labels. Each result has one entry for each label, in rising order."""

    def __init__(self, labels: Ints | Floats) -> None:
        _, self.of_row, self.sizes = np.unique(labels, return_inverse=True, return_counts=True)

    def rows(self) -> list[Ints]:
        return np.split(np.argsort(self.of_row, kind="stable"), np.cumsum(self.sizes))[:-1]

    def means(self, values: Floats) -> Floats:
        return np.bincount(self.of_row, values) / self.sizes

    def medians(self, values: Floats, *, is_sorted: bool = False) -> Floats:
        """`is_sorted` saves the sort, where the rows are in order of label and then of value."""
        ranked = values if is_sorted else self._ranked(values)
        starts = np.cumsum(self.sizes) - self.sizes
        return (ranked[starts + (self.sizes - 1) // 2] + ranked[starts + self.sizes // 2]) / 2

    def _ranked(self, values: Floats) -> Floats:
        """Twice as fast as `lexsort`, since NumPy sorts small integers by radix."""
        order = values.argsort()
        labels = self.of_row.astype(np.min_scalar_type(len(self.sizes)))[order]
        return values[order[labels.argsort(kind="stable")]]
