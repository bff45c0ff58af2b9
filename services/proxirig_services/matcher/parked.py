"""What the lidar saw where the robot came to rest, to tell later whether it was moved by hand."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from proxirig.bus.messages import RangeScan
from proxirig.files.collect import lidar_scan

SAME_RANGE = 0.03  # m
SAME_POINT, PER_METRE = 0.03, 0.015  # m, and more at a distance, where the beams are farther apart
AGREEING = 0.75  # of the points. A pose that is wrong along one pair of walls keeps about half.
COMPARED = 200  # points of the later scan


def same_view(earlier: RangeScan, later: RangeScan) -> bool:
    """Whether most beams measure what they did."""
    then, current = lidar_scan(earlier).ranges, lidar_scan(later).ranges
    picks = np.linspace(0, len(then) - 1, len(current)).round().astype(int)
    return bool((np.abs(then[picks] - current) < SAME_RANGE).sum() > np.isfinite(current).sum() / 2)


class ParkedView(NamedTuple):
    scan: RangeScan
    points: NDArray[np.complex128]  # on the floor

    def bears_out(self, scan: RangeScan, origin: complex, points: NDArray[np.complex128]) -> bool:
        """Whether the robot has stayed, or the matching has followed it. The `points` are the
        scan's, where the matching puts them."""
        if not len(points) or same_view(self.scan, scan):
            return True
        some = points[:: 1 + len(points) // COMPARED]
        gaps = np.abs(some[:, None] - self.points).min(axis=1, initial=np.inf)
        return bool((gaps < SAME_POINT + PER_METRE * np.abs(some - origin)).mean() > AGREEING)
