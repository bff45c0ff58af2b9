"""Domain randomisation: labelled logs from the sensor models, on random paths in random scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from proxirig.arrays import Floats, Mask
from proxirig.calibration.dataset import Dataset
from proxirig.calibration.layout import misalignment, set_backs
from proxirig.calibration.motion import Odometry
from proxirig.calibration.sensor_model.beam import FAR, Fan, fanned
from proxirig.calibration.sensor_model.driving import (
    driven_velocity,
    share_along_walls,
)
from proxirig.calibration.sensor_model.paths import (
    as_reported,
    random_velocity,
    smoothed,
)
from proxirig.calibration.sensor_model.readings import Target, readings_of, target_of
from proxirig.calibration.sensor_model.scenes import random_corridor, random_scene
from proxirig.calibration.sensor_model.sensor import AmbientModel, SensorModel
from proxirig.calibration.sensor_model.stays import random_stays
from proxirig.files.logs import SensorLog
from proxirig.world.poses import compose, dead_reckon, placements
from proxirig.world.rays import RayHits, Scene

RATES = (0.5, 1, 1, 1, 2)  # against the drive's own
# Shares of the runs
WITH_GAPS = 0.1  # with a gap every few readings
ODD_SURFACES = 0.12  # darker or brighter than any in the drive
MIXED_SURFACES = 0.45  # whose obstacles differ in shade and gloss
ROUND_POSTS = 0.5  # in which a sonar hears any post in its beam: some part of one faces it
NO_ODOMETRY = 0.06  # with no reported motion
FAILING = 0.2  # in which a sensor fails
CHANGING = 0.15  # in which obstacles come and go
PUT_DOWN = 0.06  # in which the robot stands at one place after another
CORRIDORS = (0.05, 0.8)  # the fewest and the most; between them, as in the drive

MOUNT_ERROR = np.radians(0.7)  # by which a mounting may differ from what was fitted
DARK, VARIED = 0.1, 0.18  # among mixed surfaces: the dark share, and the spread of log shade
ROUGHNESS = 0.15  # the spread of the log of the slant at which an obstacle's echo is lost
TRUTH_BIAS = 5e-4  # reaches by which sensors and truth disagree throughout a run


class SyntheticRun(NamedTuple):
    period: float
    velocity: Floats  # as reported
    targets: Floats  # [the fields of a Target, sensors, rows]
    labels: Floats
    restarts: Mask  # the rows that come after a gap


class SyntheticRuns:
    def __init__(
        self,
        datasets: Sequence[Dataset],
        odometry: Odometry,
        models: list[SensorModel | None],
        *,
        head_on: bool,
    ) -> None:
        robot = self._robot = datasets[0].robot
        self._models, self._odometry = models, odometry
        self._head_on = head_on
        self._commanded = all(dataset.log.wheels is None for dataset in datasets)
        self._driven = np.concatenate([driven_velocity(dataset, odometry) for dataset in datasets])
        labels = np.concatenate([dataset.labels[dataset.trusted] for dataset in datasets])
        self._range = np.nanmin(labels), min(1.05 * np.nanmax(labels), 1.1 * robot.reach)
        self._gaps = np.nanmin(labels, axis=1)
        self._corridors = np.clip(1.5 * share_along_walls(datasets, odometry), *CORRIDORS)
        fastest = np.quantile(np.abs(self._driven), 0.98, axis=0)
        self._top = (
            max(1.5 * fastest[0], min(robot.max_speed or 0.7, 2 * robot.reach)),
            0.0 if self._head_on else max(1.5 * fastest[1], min(robot.max_turn_rate or 3, 4)),
        )
        mounts, self._rays = placements(robot, robot.sensors), placements(robot, robot.rays)
        self._body = robot.radius or float(np.hypot(*mounts[:, :2].T).max())
        mounts[:, 2] += np.radians([model.turn_deg if model else 0 for model in models])
        # Sensors that share their beams are worked out together.
        groups: dict[int, list[int]] = {}
        for number, model in enumerate(models):
            if model:
                groups.setdefault(id(model.beams), []).append(number)
        self._groups = [
            (numbers, first, [fanned(mounts[numbers], beam.fan_deg) for beam in first.beams])
            for numbers in groups.values()
            if (first := models[numbers[0]])
        ]

    def generate(
        self, rows: int, length: int, random: np.random.Generator, faults: bool
    ) -> SensorLog:
        """About so many rows, in runs of about `length` with a gap after each.

        With `faults`, some runs have gaps, failing sensors, obstacles that move, or a robot that
        is carried about.
        """
        runs: list[SyntheticRun] = []
        while sum(len(run.labels) for run in runs) < rows:
            runs.append(self._run(round(length * random.uniform(0.2, 1.4)), random, faults))
        lengths = [len(run.labels) for run in runs]
        run_of = np.repeat(np.arange(len(runs)), lengths)
        dt = np.array([run.period for run in runs])[run_of]
        broken = (random.random(len(runs)) < WITH_GAPS * faults)[run_of]
        gap = (np.diff(run_of, prepend=0) > 0) | (broken & (random.random(len(dt)) < 0.4))
        gap |= np.concatenate([run.restarts for run in runs])
        dt[gap] = 10 + 2 * self._odometry.longest_step
        t, targets = np.cumsum(dt), np.concatenate([run.targets for run in runs], axis=2)
        readings = np.full((len(t), len(self._models)), np.nan)
        for number, model in enumerate(self._models):
            if model:
                target = Target(*targets[:, number])
                readings[:, number] = readings_of(
                    model, t, run_of, target, self._robot.reach, random
                )
        gain, usual, spread = np.transpose([m.light if m else AmbientModel() for m in self._models])
        # Light changes for all the sensors at once, and for each with where it points.
        shared, own = random.normal(size=(len(runs), 1)), random.normal(size=(len(runs), len(gain)))
        light = (spread * (shared + own) / np.sqrt(2))[run_of]
        readings += gain * light
        for run in np.split(readings, np.cumsum(lengths)[:-1]):
            if faults and random.random() < FAILING:
                _fail(run[:, random.integers(run.shape[1])], random)
        velocity, labels = (
            np.concatenate([getattr(run, name) for run in runs]) for name in ("velocity", "labels")
        )
        return SensorLog(t, readings, usual + light, velocity=velocity, distances=labels)

    def _run(self, rows: int, random: np.random.Generator, faults: bool) -> SyntheticRun:
        rate = random.choice(RATES)
        period = self._odometry.period / rate
        driven = self._driven[:: max(1, round(1 / rate))].repeat(max(1, round(rate)), axis=0)
        velocity = random_velocity(rows, period, self._top, driven, random)
        restarts = np.zeros(rows, bool)
        if self._head_on:
            velocity, targets, labels = self._approach(velocity, period, random, faults)
        else:
            poses = dead_reckon(*self._followed(velocity, period, random).T * period)
            scene = self._scene_round(poses, random)
            if faults and random.random() < PUT_DOWN:
                stays, poses[:, 2] = random_stays(rows, random), random.uniform(-np.pi, np.pi, rows)
                targets, labels = self._seen(scene, stays.among(poses, random), random, faults)
                velocity, labels = np.zeros_like(velocity), stays.thinned(labels, random)
                restarts = stays.restarts
            else:
                targets, labels = self._seen(scene, poses, random, faults)
        reported = as_reported(velocity, self._robot.reach, random)
        if faults and random.random() < NO_ODOMETRY:
            reported[:] = np.nan
        labels = np.minimum(labels, self._robot.reach)
        return SyntheticRun(period, reported, targets, labels, restarts)

    def _followed(self, velocity: Floats, period: float, random: np.random.Generator) -> Floats:
        """A log's v and omega may be commands, which the robot follows late and loosely."""
        if not self._commanded:
            return velocity
        return smoothed(velocity, period, random.uniform(0, 0.3)) * random.uniform(0.85, 1.05)

    def _approach(
        self, velocity: Floats, period: float, random: np.random.Generator, faults: bool
    ) -> tuple[Floats, Floats, Floats]:
        robot, (nearest, farthest) = self._robot, self._range
        velocity = velocity * random.choice([-1, 1])  # such a rig has no front
        steps = self._followed(velocity, period, random)[:, 0] * period * np.cos(self._rays[0, 2])
        distance = -np.cumsum(steps * random.normal(1, 0.08, len(steps)))
        shrink = min(1, (farthest - nearest) / max(np.ptp(distance), 1e-9))
        distance = (distance - distance.min()) * shrink
        room = farthest - nearest - distance.max()
        offsets = nearest + room * random.random(2) ** 1.5
        jump = random.integers(len(steps)) if faults and random.random() < CHANGING else 0
        distance += np.where(np.arange(len(steps)) < jump, *offsets)
        ahead = (self._rays[:, :2] * [np.cos(self._rays[0, 2]), np.sin(self._rays[0, 2])]).sum(1)
        labels = np.maximum(distance[:, None] + ahead.max() - ahead, 0)
        effective = labels[:, misalignment(robot).argmin(axis=0)] + set_backs(robot)
        labels += TRUTH_BIAS * robot.reach * random.normal()
        return velocity * shrink, np.stack([effective.T] * len(Target._fields)), labels

    def _scene_round(self, poses: Floats, random: np.random.Generator) -> Scene:
        if random.random() < self._corridors:
            return random_corridor(poses, self._body, self._robot.reach, self._gaps, random)
        return random_scene(poses, self._body, self._robot.reach, random)

    def _seen(
        self, scene: Scene, poses: Floats, random: np.random.Generator, faults: bool
    ) -> tuple[Floats, Floats]:
        """The sensors' targets, and the labels."""
        reach = self._robot.reach
        choices = [int(random.integers(len(fans))) for _, _, fans in self._groups]
        fans = [group[2][choice] for group, choice in zip(self._groups, choices, strict=True)]
        fans = [
            fan + np.array([0, 0, MOUNT_ERROR]) * random.normal(size=(fan.shape[1], 1))
            for fan in fans
        ]
        on_rays, *in_beams = scene.cast_each(
            *(compose(poses, rays[..., None, :]) for rays in (self._rays, *fans))
        )
        if faults and random.random() < CHANGING:  # an obstacle is there for part of the run
            absent = (np.arange(len(poses)) < random.integers(len(poses))) ^ (random.random() < 0.5)
            gone = random.choice(on_rays.obstacle.ravel())
            for hits in (on_rays, *in_beams):
                hits.distance[absent & (hits.obstacle == gone)] = np.inf
        count = len(scene.walls) + len(scene.cylinders)
        shade, (odd, polish) = random.normal(size=count), _finishes(count, random)
        targets = np.full((len(Target._fields), len(self._models), len(poses)), FAR * reach)
        for (numbers, model, _), choice, hits in zip(self._groups, choices, in_beams, strict=True):
            sonar = self._robot.sensors[numbers[0]].kind == "sonar"
            distance, facing, obstacle = RayHits._make(x.reshape(len(x), -1) for x in hits)
            if sonar and random.random() < ROUND_POSTS:
                facing[obstacle >= len(scene.walls)] = 1
            reflectance = np.exp(1.3 * model.surfaces * shade) * odd**model.shading
            fan = Fan(distance, facing, reflectance[obstacle], polish[obstacle])
            target = target_of(model, model.beams[choice], fan, reach, sonar=sonar)
            if sonar:
                target.difficulty[:] *= np.exp(ROUGHNESS * shade)[obstacle[len(obstacle) // 2]]
            targets[:, numbers] = np.reshape(target, (len(target), len(numbers), -1))
        return targets, on_rays.distance.T


def _finishes(count: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """Each obstacle's reflectance and gloss, against those of the drive."""
    varied = VARIED * (random.random() < MIXED_SURFACES)
    reflectance, polish = np.exp(varied * random.normal(-0.3, [[1], [3]], (2, count)))
    reflectance[random.random(count) < DARK * bool(varied)] *= 0.4
    if random.random() < ODD_SURFACES:
        reflectance *= np.exp(random.uniform(np.log(0.3), np.log(1.6), random.choice([1, count])))
    return reflectance, polish


def _fail(readings: Floats, random: np.random.Generator) -> None:
    start = max(0, int(random.integers(-len(readings), len(readings))))
    readings[start:] = random.choice([np.nan, np.nan, 0.0, readings[start]])
