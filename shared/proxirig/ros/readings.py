"""A robot's sensor and odometry messages as they arrive: in rows, as from a bag, and by age."""

import math
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from proxirig.files.bags.fields import SensorField, pose_of, sensor_channels, stamp_of
from proxirig.files.bags.rows import ReadingRow, RowAssembler
from proxirig.ros.clocks import LATE, ODOMETRY, TopicClocks
from proxirig.world.robot import Robot

OVERDUE_PERIODS, JITTER = 2.5, 0.05  # one message may be lost, but not two
LATENCY = 0.3  # s: so much of a topic's own latency does not count towards its age
UNKNOWN_PERIOD = 0.4  # s
FIRST_MESSAGE = 2.0  # s after which rows begin without the sensors that have never spoken


class LiveReadings:
    """A sensor that names no topic is expected on the topic of its own name."""

    odometry_at: float
    _first: float  # since when the sensors that have never spoken are awaited

    def __init__(self, robot: Robot) -> None:
        sensors = tuple(replace(one, topic=one.topic or one.name) for one in robot.sensors)
        self.channels = sensor_channels(replace(robot, sensors=sensors))
        self.odometry_topic = robot.ros.odometry or "odom"
        self.clocks = TopicClocks()
        self._fields = [SensorField(sensor, robot.reach) for sensor in sensors]
        self._latencies = [0.0] * len(self.channels)
        self._restart()

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(channel.topic for channel in self.channels))

    def take_odometry(self, message: Any, now: float) -> None:
        if (t := self.clocks.time_of(ODOMETRY, stamp_of(message), now)) is not None:
            if t < self.odometry_at - LATE:
                self._restart()
            if math.isfinite(sum(pose := pose_of(message))):
                self.odometry_at = max(t, self.odometry_at)
                self.assembler.add_odometry(t, pose)
            else:
                self.clocks.problems[ODOMETRY] = "its pose is not a number, or has no orientation"

    def take(self, topic: str, message: Any, now: float) -> list[ReadingRow]:
        """Returns the rows that the message closes."""
        rows = []
        for number, channel in enumerate(self.channels):
            if channel.topic != topic or not channel.accepts(message):
                continue
            if (t := self.clocks.time_of(number, stamp_of(message), now)) is None:
                continue
            if t < self.assembler.stamps[number] - LATE:
                self._restart()
            self._latencies[number] = min(now - self.clocks.offset - t, LATENCY)
            values = [self._fields[sensor].read(message) for sensor in channel.sensors]
            rows += self.assembler.add(number, t, values)
            self._first = min(self._first, t)
            if t - self._first > FIRST_MESSAGE:
                self._first = math.inf
                rows += self._without_the_unheard(t)
        return rows

    def overdue(self, row: ReadingRow) -> list[bool]:
        """For each channel, whether its reading in this row is too old to act on."""
        return self._overdue(row.t + self._latencies[row.stamps.index(row.t)], row.stamps)

    def _overdue(self, t: float, stamps: Sequence[float]) -> list[bool]:
        return [
            t - stamp - latency - JITTER
            > OVERDUE_PERIODS * (period if period < math.inf else UNKNOWN_PERIOD)
            for stamp, latency, period in zip(
                stamps, self._latencies, self.assembler.periods, strict=True
            )
        ]

    def silences(self, now: float) -> dict[int, str]:
        """For each sensor that has no fresh reading, the reason."""
        overdue = self._overdue(now - self.clocks.offset, self.assembler.stamps)
        return {
            sensor: self.clocks.problems.get(number, "it is silent")
            for number, channel in enumerate(self.channels)
            if overdue[number]
            for sensor in channel.sensors
        }

    def _without_the_unheard(self, t: float) -> list[ReadingRow]:
        rows = []
        for channel in self.assembler.unheard:
            missing = [math.nan] * len(channel.sensors)
            rows += self.assembler.add(self.channels.index(channel), t, missing)
        return rows

    def _restart(self) -> None:
        """Also when the clock goes back, as when a simulation is reset."""
        self.assembler = RowAssembler(self.channels)
        self.odometry_at = -math.inf
        self._first = math.inf
