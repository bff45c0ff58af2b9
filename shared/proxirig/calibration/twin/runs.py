"""Labelled logs that the twin writes, on invented paths through invented scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proxirig.arrays import Floats
from proxirig.calibration.dataset import Dataset
from proxirig.calibration.features.layout import SAME_WAY, bearings, misalignment, set_backs
from proxirig.calibration.features.odometry import KNOWN, OMEGA, Odometry, V
from proxirig.calibration.twin.beam import FAR, fanned
from proxirig.calibration.twin.fitting import Twin
from proxirig.calibration.twin.paths import as_reported, integrate, invent_velocity, smoothed
from proxirig.calibration.twin.scenes import invent_scene
from proxirig.calibration.twin.timing import latest
from proxirig.files.logs import SensorLog
from proxirig.world.poses import compose, placements
from proxirig.world.rays import Hits

RATES = (0.5, 1, 1, 1, 2)  # against the drive's own
# Shares of the runs
BROKEN = 0.07  # with a gap every few readings
ODD_SURFACES = 0.2  # darker or brighter than any in the drive
BLIND = 0.06  # with no reported motion
FAILING = 0.2  # in which a sensor fails
HALLS = 0.15  # in which far walls return no echo
CHANGING = 0.15  # in which obstacles come and go
SETTING = 5e-4  # reaches by which sensors and truth disagree throughout a run


class Run(NamedTuple):
    period: float
    velocity: Floats  # as reported
    effective: Floats  # [rows, sensors]
    labels: Floats


def faces_one_way(datasets: Sequence[Dataset], odometry: Odometry) -> bool:
    """Whether the drive only ever moved to and fro before one surface."""
    robot = datasets[0].robot
    parallel = np.abs(bearings(robot.rays[:1], [*robot.sensors, *robot.rays])).max() < SAME_WAY
    turns = [
        np.abs(smoothed(_velocity(dataset, odometry), 1, 10)[:, 1]).mean() for dataset in datasets
    ]
    return bool(parallel and max(turns) < 0.02)


class Dreamer:
    def __init__(
        self, datasets: Sequence[Dataset], odometry: Odometry, twins: list[Twin | None]
    ) -> None:
        robot = self._robot = datasets[0].robot
        self._twins, self._odometry = twins, odometry
        self._no_echo = np.array([sensor.no_echo_code for sensor in robot.sensors], float)
        self._head_on = faces_one_way(datasets, odometry)
        self._commanded = all(dataset.log.wheels is None for dataset in datasets)
        self._driven = np.concatenate([_velocity(dataset, odometry) for dataset in datasets])
        labels = np.concatenate([dataset.labels[dataset.trusted] for dataset in datasets])
        self._range = labels.min(), min(1.05 * labels.max(), 1.1 * robot.reach)
        fastest = np.quantile(np.abs(self._driven), 0.98, axis=0)
        self._top = (
            max(1.5 * fastest[0], min(robot.max_speed or 0.7, 2 * robot.reach)),
            0.0 if self._head_on else max(1.5 * fastest[1], min(robot.max_turn_rate or 3, 4)),
        )
        mounts, self._rays = placements(robot, robot.sensors), placements(robot, robot.rays)
        self._body = robot.radius or float(np.hypot(*mounts[:, :2].T).max())
        fans = [
            fanned(mount, twin.beam.fan_deg if twin else np.zeros(1))
            for mount, twin in zip(mounts, twins, strict=True)
        ]
        self._beams = np.concatenate([self._rays, *fans])
        self._edges = np.cumsum([len(self._rays), *map(len, fans)])

    def dream(
        self, rows: int, length: int, random: np.random.Generator, mishaps: bool
    ) -> SensorLog:
        """About so many rows, in runs of about `length` with a gap after each.

        With `mishaps`, some runs have gaps, failing sensors, odd surfaces or obstacles that move.
        """
        runs: list[Run] = []
        while sum(len(run.labels) for run in runs) < rows:
            runs.append(self._run(round(length * random.uniform(0.2, 1.4)), random, mishaps))
        lengths = [len(run.labels) for run in runs]
        run_of = np.repeat(np.arange(len(runs)), lengths)
        dt = np.array([run.period for run in runs])[run_of]
        broken = (random.random(len(runs)) < BROKEN * mishaps)[run_of]
        gap = (np.diff(run_of, prepend=0) > 0) | (broken & (random.random(len(dt)) < 0.4))
        dt[gap] = 10 + 2 * self._odometry.longest_step
        t, effective = np.cumsum(dt), np.concatenate([run.effective for run in runs])
        readings = np.column_stack(
            [
                _readings(twin, t, run_of, column, random) if twin else np.full(len(t), np.nan)
                for twin, column in zip(self._twins, effective.T, strict=True)
            ]
        )
        # What a sonar hears from beyond its reach depends on the room. In a hall it is nothing.
        silence = (random.random(len(runs)) < HALLS) * random.uniform(0.5, 1.5, len(runs))
        silent = random.random(readings.shape) < silence[run_of, None]
        silent &= (effective >= FAR * self._robot.reach) & np.isfinite(readings + self._no_echo)
        readings = np.where(silent, self._no_echo, readings)
        for run in np.split(readings, np.cumsum(lengths)[:-1]):
            if mishaps and random.random() < FAILING:
                _fail(run[:, random.integers(run.shape[1])], random)
        velocity, labels = (
            np.concatenate([getattr(run, name) for run in runs]) for name in ("velocity", "labels")
        )
        return SensorLog(t, readings, velocity=velocity, distances=labels)

    def _run(self, rows: int, random: np.random.Generator, mishaps: bool) -> Run:
        rate = random.choice(RATES)
        period = self._odometry.period / rate
        driven = self._driven[:: max(1, round(1 / rate))].repeat(max(1, round(rate)), axis=0)
        velocity = invent_velocity(rows, period, self._top, driven, random)
        make = self._approach if self._head_on else self._wander
        velocity, effective, labels = make(velocity, period, random, mishaps)
        reported = as_reported(velocity, self._robot.reach, random)
        if mishaps and random.random() < BLIND:
            reported[:] = np.nan
        return Run(period, reported, effective, np.minimum(labels, self._robot.reach))

    def _followed(self, velocity: Floats, period: float, random: np.random.Generator) -> Floats:
        """A log's v and omega may be mere commands, which the robot follows late and loosely."""
        if not self._commanded:
            return velocity
        return smoothed(velocity, period, random.uniform(0, 0.3)) * random.uniform(0.85, 1.05)

    def _approach(
        self, velocity: Floats, period: float, random: np.random.Generator, mishaps: bool
    ) -> tuple[Floats, Floats, Floats]:
        robot, (nearest, farthest) = self._robot, self._range
        velocity = velocity * random.choice([-1, 1])  # such a rig has no front
        steps = self._followed(velocity, period, random)[:, 0] * period * np.cos(self._rays[0, 2])
        distance = -np.cumsum(steps * random.normal(1, 0.08, len(steps)))
        shrink = min(1, (farthest - nearest) / max(np.ptp(distance), 1e-9))
        distance = (distance - distance.min()) * shrink
        room = farthest - nearest - distance.max()
        offsets = nearest + room * random.random(2) ** 1.5
        jump = random.integers(len(steps)) if mishaps and random.random() < CHANGING else 0
        distance += np.where(np.arange(len(steps)) < jump, *offsets)
        ahead = (self._rays[:, :2] * [np.cos(self._rays[0, 2]), np.sin(self._rays[0, 2])]).sum(1)
        labels = np.maximum(distance[:, None] + ahead.max() - ahead, 0)
        effective = labels[:, misalignment(robot).argmin(axis=0)] + set_backs(robot)
        labels += SETTING * robot.reach * random.normal()
        return velocity * shrink, effective, labels

    def _wander(
        self, velocity: Floats, period: float, random: np.random.Generator, mishaps: bool
    ) -> tuple[Floats, Floats, Floats]:
        reach = self._robot.reach
        poses = integrate(self._followed(velocity, period, random), period)
        scene = invent_scene(poses, self._body, reach, random)
        hits = scene.cast(compose(poses, self._beams[:, None]))
        if mishaps and random.random() < CHANGING:  # an obstacle is there for part of the run
            absent = (np.arange(len(poses)) < random.integers(len(poses))) ^ (random.random() < 0.5)
            gone = absent & (hits.obstacle == random.choice(hits.obstacle.ravel()))
            hits = Hits(np.where(gone, np.inf, hits.distance), hits.facing, hits.obstacle)
        count = len(scene.walls) + len(scene.cylinders)
        shade, odd = random.normal(size=count), np.ones(count)
        if mishaps and random.random() < ODD_SURFACES:
            odd *= np.exp(random.uniform(np.log(0.3), np.log(1.6), random.choice([1, count])))
        effective = np.full((len(poses), len(self._twins)), FAR * reach)
        for number, (sensor, twin) in enumerate(zip(self._robot.sensors, self._twins, strict=True)):
            if twin:
                fan = slice(self._edges[number], self._edges[number + 1])
                distance, facing = hits.distance[fan], hits.facing[fan]
                surfaces = np.exp(1.3 * twin.surfaces * shade) * odd
                reflectance = surfaces[hits.obstacle[fan]] if sensor.kind == "infrared" else 1.0
                effective[:, number] = twin.beam.effective(distance, facing, reflectance, reach)
        return velocity, effective, hits.distance[: len(self._rays)].T


def _velocity(dataset: Dataset, odometry: Odometry) -> Floats:
    """[rows, 2] as the robot reported it, or failing that as the tracker saw it."""
    motion = odometry.motion_of(dataset.log)
    if motion[:, KNOWN].any() or dataset.poses is None:
        reported: Floats = motion[:, [V, OMEGA]] * [odometry.reach, 1]
        return reported
    x, y, heading = dataset.poses[dataset.trusted].T
    ahead = np.diff(x) * np.cos(heading[1:]) + np.diff(y) * np.sin(heading[1:])
    steps = np.column_stack([ahead, np.diff(np.unwrap(heading))])
    steps = steps[np.diff(np.flatnonzero(dataset.trusted)) == 1]
    return smoothed(np.vstack([[0, 0], steps]), 1, 3) / odometry.period


def _readings(
    twin: Twin, t: Floats, run_of: np.ndarray, effective: Floats, random: np.random.Generator
) -> Floats:
    """Measured late, and held between refreshes, as the real sensor's are."""
    timing, runs = twin.timing, run_of[-1] + 1
    lag = np.abs(timing.lag + timing.doubt * random.normal(size=runs))[run_of]
    starts = run_of.searchsorted(run_of)
    if timing.lag or timing.doubt:
        effective = np.interp(np.maximum(t - lag, t[starts]), t, effective)
    readings = twin.response.draw(effective, random)
    if not timing.hold:
        return readings
    refresh = np.floor(t / timing.hold + random.random(runs)[run_of])
    return readings[latest(np.diff(refresh, prepend=-1) != 0)]


def _fail(readings: Floats, random: np.random.Generator) -> None:
    start = max(0, int(random.integers(-len(readings), len(readings))))
    readings[start:] = random.choice([np.nan, np.nan, 0.0, readings[start]])
