"""A bag as a drive: its readings in rows, and its odometry, scans and poses on the same clock."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from proxirig.arrays import Floats, Ints
from proxirig.errors import InputError
from proxirig.files.bags.bag import SCAN, Bag
from proxirig.files.bags.clocks import Stamps, on_clock, reference_clock
from proxirig.files.bags.fields import SensorField, frame_of, scan_of, sensor_channels, stamp_of
from proxirig.files.bags.frames import LEVEL
from proxirig.files.bags.poses import (
    BagOdometry,
    is_lidar,
    namespace_of,
    preferred_topic,
    read_bag_poses,
)
from proxirig.files.bags.profile import draft_profile
from proxirig.files.bags.rows import ReadingRow, RowAssembler
from proxirig.files.bags.topics import with_topics
from proxirig.files.hints import Hints
from proxirig.files.logs import PoseLog, SensorLog
from proxirig.world.poses import Place, between_fixes
from proxirig.world.robot import Robot
from proxirig.world.scans import LidarScan

SAME_CLOCK = 0.3  # s of difference in latency
SAME_CLOCK_FOR_SCANS = 1.0  # labelling finds a smaller delay more exactly
SPARSE = 0.19  # s between poses


class BagDrive:
    """Its `robot` is the given one with every topic named, or else the one that the bag shows."""

    def __init__(self, path: Path, robot: Robot | None = None, *, placed: bool = True) -> None:
        """With `placed` off, the sensors that the bag shows need no places."""
        self.bag = Bag(path, [one.topic for one in robot.sensors if one.topic] if robot else ())
        if robot:
            self.robot = with_topics(robot, self.bag)
        else:
            self.robot = draft_profile(self.bag, placed=placed).robot()
        self._channels = sensor_channels(self.robot)
        self._namespace = namespace_of(channel.topic for channel in self._channels)
        self._odometry = BagOdometry(self.bag, self.robot.ros, self._namespace)
        self._readings = self._read_channels()
        self._clock = reference_clock([stamps for stamps, _ in self._readings])
        if self._clock is None and (recorded := self._odometry.recorded):
            self._clock = reference_clock([recorded[0]])

    @cached_property
    def odometry(self) -> PoseLog | None:
        if not (recorded := self._odometry.recorded):
            return None
        t, order = self._in_order(self._odometry.name, recorded[0], SAME_CLOCK)
        return PoseLog(t, recorded[1][order], f"{self._odometry.name} in {self.bag.source}")

    @cached_property
    def log(self) -> SensorLog:
        rows = self._rows()
        t, readings = np.array([row.t for row in rows]), np.array([row.readings for row in rows])
        wheels = velocity = None
        if self.odometry and self.robot.axle:
            wheels = np.array([row.wheels(self.robot.axle) for row in rows])
        elif self.odometry:
            steps = np.diff([(row.t, row.travel, row.turn) for row in rows], axis=0, prepend=np.nan)
            velocity = steps[:, 1:] / steps[:, :1]
        notes = tuple(self.bag.notes)
        return SensorLog(t, readings, None, wheels, velocity, source=self.bag.source, notes=notes)

    def poses(self, hints: Hints) -> PoseLog:
        """The bag's own. A localiser such as AMCL speaks seldom, so odometry fills in between."""
        # Not on the sensors' clock: a localiser shares the odometry's own.
        poses, odometry = read_bag_poses(self.bag, hints), self._odometry.on_own_clock()
        poses = replace(poses, notes=tuple(n for n in poses.notes if n not in self.log.notes))
        if odometry is None or np.median(np.diff(poses.t)) < SPARSE:
            return poses
        t = odometry.t[(odometry.t >= poses.t[0]) & (odometry.t <= poses.t[-1])]
        if len(t) < len(poses.t):
            return poses
        filled = between_fixes(t, poses.t, poses.poses, odometry.t, odometry.poses)
        return replace(poses, t=t, poses=filled)

    def scans(self) -> tuple[list[LidarScan], Place | None]:
        """The lidar's scans, and its pose on the robot where tf or the profile gives it."""
        bag, taken = self.bag, {channel.topic for channel in self._channels}
        lidars = [name for name in bag.of_type(SCAN) if name not in taken and is_lidar(bag, name)]
        topic = preferred_topic(bag, lidars, "scan", self.robot.ros.scan, self._namespace)
        if topic is None or bag.topics[topic].type != SCAN:
            raise InputError(
                f"{bag.source} has no lidar (`LaserScan`) to take true distances from. Record the "
                "scan too, or give --arena."
            )
        timed = [(received, scan_of(message)) for received, message in bag.messages(topic)]
        if not timed:
            raise InputError(f"{bag.source}: no message on {topic} can be read. Record again.")
        stamps = Stamps(*np.transpose([(received, scan.t) for received, scan in timed]))
        t, order = self._in_order(topic, stamps, SAME_CLOCK_FOR_SCANS)
        scans = [timed[n][1]._replace(t=at) for at, n in zip(t.tolist(), order, strict=True)]
        mount = bag.frames.placement(frame_of(bag.first(topic)), self._odometry.base_frame)
        if mount is None:
            stated = self.robot.ros.lidar
            return scans, stated and (*stated[:2], math.radians(stated[2]))
        if abs(mount.upright) < LEVEL:
            raise InputError(
                f"{bag.source}: by tf the lidar on {topic} is not level, so it does not see what "
                "the sensors do. Name another as `scan` under [ros] in the profile."
            )
        return scans if mount.upright > 0 else [scan.mirrored() for scan in scans], mount[:3]

    def _read_channels(self) -> list[tuple[Stamps, Floats]]:
        robot, channels = self.robot, self._channels
        fields = [SensorField(sensor, robot.reach) for sensor in robot.sensors]
        tables: list[list[list[float]]] = [[] for _ in channels]
        for topic in dict.fromkeys(channel.topic for channel in channels):
            own = [pair for pair in zip(channels, tables, strict=True) if pair[0].topic == topic]
            for received, message in self.bag.messages(topic):
                for channel, table in own:
                    if channel.accepts(message):
                        values = (fields[sensor].read(message) for sensor in channel.sensors)
                        table.append([received, stamp_of(message), *values])
        found = []
        for channel, rows in zip(channels, tables, strict=True):
            columns = np.array(rows).reshape(-1, 2 + len(channel.sensors))
            empty = np.isnan(columns[:, 2:]).all(axis=0)
            for sensor in (robot.sensors[channel.sensors[n]] for n in np.flatnonzero(empty)):
                problem = f"{channel.topic} has no value for `{sensor.name}`"
                remedy = "Check its `field` and `frame` in the profile."
                if empty.all() and (not rows or len(channels) == 1):
                    raise InputError(f"{self.bag.source}: {problem}. {remedy}")
                self.bag.note(f"{problem}. {remedy}")
            found.append((Stamps(columns[:, 0], columns[:, 1]), columns[:, 2:]))
        return found

    def _rows(self) -> list[ReadingRow]:
        """Messages are taken in the order of their stamps, and odometry first among equals."""
        events: list[tuple[float, int, Any]] = []
        if self.odometry:
            events += _events(self.odometry.t, -1, self.odometry.poses)
        for number, (stamps, values) in enumerate(self._readings):
            t, order = self._in_order(self._channels[number].topic, stamps, SAME_CLOCK)
            events += _events(t, number, values[order])
        assembler, rows = RowAssembler(self._channels), []
        for at, channel, content in sorted(events):
            if channel < 0:
                assembler.add_odometry(at, content)
            else:
                rows += assembler.add(channel, at, content)
        return rows

    def _in_order(self, name: str, stamps: Stamps, tolerance: float) -> tuple[Floats, Ints]:
        """Distinct rising times, and the message that each belongs to."""
        times, problem = on_clock(stamps, self._clock, tolerance)
        if problem:
            self.bag.note(f"{name} {problem}.")
        return np.unique(times, return_index=True)


def _events(t: Floats, channel: int, values: Floats) -> Iterable[tuple[float, int, Any]]:
    return zip(t.tolist(), [channel] * len(t), values.tolist(), strict=True)
