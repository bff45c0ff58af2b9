"""What lay before a sensor at each of its readings, from the arena or else from the labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.calibration.dataset import Dataset
from proxirig.calibration.features.layout import misalignment, set_backs
from proxirig.calibration.twin.beam import FAR, Beam, fanned
from proxirig.calibration.twin.timing import Timing, Trace, refreshed
from proxirig.world.poses import compose, placements
from proxirig.world.rays import Scene

FAN_DEG = np.arange(-30, 30.1, 2.5)
CENTRE = len(FAN_DEG) // 2
MOST_ROWS = 12_000  # kept per sensor


@dataclass(frozen=True)
class Sightings:
    """One sensor's readings, and what a fan of rays met when each was measured."""

    readings: Floats  # [rows]
    ambient: Floats  # [rows]; NaN where not measured
    distance: Floats  # [fan, rows]
    facing: Floats
    obstacle: Ints  # numbered through all the datasets; -1 for none

    def effective(self, beam: Beam, reflectance: Floats, reach: float) -> Floats:
        fan = np.abs(FAN_DEG - beam.fan_deg[:, None]).argmin(axis=1)
        surface = reflectance[self.obstacle[fan]]
        return beam.effective(self.distance[fan], self.facing[fan], surface, reach)

    def rows(self, chosen: slice | Ints) -> "Sightings":
        return Sightings(*(column[..., chosen] for column in vars(self).values()))


def mapped(dataset: Dataset) -> bool:
    return dataset.poses is not None and dataset.arena is not None


def trace_of(dataset: Dataset, sensor: int, beam: Beam) -> Trace:
    robot, readings = dataset.robot, dataset.log.readings[:, sensor]
    usable = dataset.trusted & np.isfinite(readings)
    mount = placements(robot, robot.sensors)[sensor]
    if dataset.poses is not None and dataset.arena is not None:
        distances = np.full(len(readings), np.nan)
        hits = Scene(dataset.arena).cast(
            fanned(compose(dataset.poses[usable], mount), beam.fan_deg)
        )
        distances[usable] = beam.effective(hits.distance, hits.facing, 1.0, robot.reach)
    else:
        ray = misalignment(robot)[:, sensor].argmin()
        distances = np.maximum(dataset.labels[:, ray] + set_backs(robot)[sensor], 0)
        distances[dataset.labels[:, ray] >= robot.reach] = FAR * robot.reach
    return Trace(dataset.log.t, readings, distances, usable, dataset.log.timed)


def sight(
    datasets: Sequence[Dataset], traces: list[Trace], sensor: int, timing: Timing, period: float
) -> Sightings:
    fresh = [np.flatnonzero(refreshed(trace, timing.hold, period)) for trace in traces]
    stride = 1 + sum(map(len, fresh)) // MOST_ROWS
    parts, numbered = [], 0
    for dataset, trace, all_rows in zip(datasets, traces, fresh, strict=True):
        rows, known = all_rows[::stride], np.flatnonzero(trace.usable)
        then = trace.t[rows] - timing.lag
        if timing.lag:  # only where the earlier moment is labelled too
            labelled = trace.usable[np.minimum(trace.t.searchsorted(then), len(trace.t) - 1)]
            rows, then = rows[labelled], then[labelled]
        shape = len(FAN_DEG), len(rows)
        if not len(rows):
            distance, facing, obstacle = np.ones(shape), np.ones(shape), np.full(shape, -1)
        elif dataset.poses is not None and dataset.arena is not None:
            x, y, heading = dataset.poses[known].T
            poses = np.column_stack(
                [np.interp(then, trace.t[known], c) for c in (x, y, np.unwrap(heading))]
            )
            rays = compose(poses, placements(dataset.robot, dataset.robot.sensors)[sensor])
            distance, facing, obstacle = Scene(dataset.arena).cast(fanned(rays, FAN_DEG))
            obstacle = np.where(obstacle < 0, -1, obstacle + numbered)
        else:
            ahead = trace.distances[rows]
            if timing.lag:
                ahead = np.interp(then, trace.t[known], trace.distances[known])
            distance, facing = np.broadcast_to(ahead, shape), np.ones(shape)
            obstacle = np.full(shape, -1)
        # Also where this sensor saw nothing, since all sensors share the numbers.
        numbered += dataset.arena.obstacle_count if dataset.arena else 0
        light = dataset.log.ambient
        ambient = np.full(len(rows), np.nan) if light is None else light[rows, sensor]
        parts.append((trace.readings[rows], ambient, distance, facing, obstacle))
    return Sightings(*(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True)))
