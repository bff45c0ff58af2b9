"""Joins topics that each keep their own rate into rows, by sample and hold.

A row closes when each of the fastest channels has spoken, or when one of them speaks again. It uses
no later message, so a bag and a live node give the same rows.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from proxirig.files.bags.fields import SensorChannel
from proxirig.world.poses import Place, body_step

SAME_RATE = 1.15  # the ratio of periods within which channels share a cycle
PAUSE = 0.6  # of a period: so long a silence separates two bursts of messages
STALE_PERIODS, STALE_SECONDS = 5, 1.0  # a reading that is older than both is missing
INTERVALS = 32  # from which a period is estimated
BASELINE = 0.08  # s over which odometry's speed is taken, so that jitter in stamps matters little
LONGEST_EXTRAPOLATION = 0.3  # s


class ReadingRow(NamedTuple):
    t: float  # the latest stamp among its readings
    readings: tuple[float, ...]  # NaN where stale
    travel: float  # metres ahead and radians turned so far; NaN without fresh odometry
    turn: float
    stamps: tuple[float, ...]  # of each channel's message

    def wheels(self, axle: float) -> tuple[float, float]:
        """The distance rolled so far by the left and the right wheel of such an axle."""
        return self.travel - self.turn * axle / 2, self.travel + self.turn * axle / 2


class RowAssembler:
    def __init__(self, channels: Sequence[SensorChannel]) -> None:
        self._channels = channels
        self.readings = [math.nan] * sum(len(channel.sensors) for channel in channels)
        self.stamps = [-math.inf] * len(channels)
        self._intervals = [deque[float](maxlen=INTERVALS) for _ in channels]
        self.periods = [math.inf] * len(channels)
        self._fastest = set(range(len(channels)))
        self._pending = set[int]()  # of the fastest, those that have spoken since the last row
        self._rows, self._last_row, self._last_heard = 0, -math.inf, -math.inf
        self._pose: Place | None = None
        self._odometry = deque[tuple[float, float, float]]()  # t, travel, turn

    @property
    def unheard(self) -> list[SensorChannel]:
        """There are no rows until each of these has spoken."""
        return [c for c, t in zip(self._channels, self.stamps, strict=True) if t == -math.inf]

    def add_odometry(self, t: float, pose: Place) -> None:
        """The pose must be finite."""
        history = self._odometry
        if history and t <= history[-1][0]:
            return
        travel = turned = 0.0
        if self._pose:
            ahead, turn = body_step(self._pose, pose)
            travel, turned = history[-1][1] + ahead, history[-1][2] + turn
        self._pose = pose
        history.append((t, travel, turned))
        while len(history) > 2 and t - history[1][0] >= BASELINE:
            history.popleft()

    def add(self, channel: int, t: float, values: Sequence[float]) -> list[ReadingRow]:
        """One message's readings, in the order of the channel's sensors. Returns the rows that it
        closes. A message that is no newer than its channel's last is dropped."""
        if t <= (before := self.stamps[channel]):
            return []
        rows, period = [], min(self.periods)
        # A pause brings rows back into step with bursts, if the first began in mid-burst.
        paused = channel in self._fastest and t - self._last_heard > PAUSE * period
        if self._pending and (paused or channel in self._pending):
            waiting = min(self.periods[one] for one in self._pending)
            faster = waiting < 0.98 * self.periods[channel] < math.inf
            if channel in self._pending or faster or self._last_heard - self._last_row > period / 2:
                rows += self._close()
            self._pending.clear()
        if before > -math.inf:
            self._intervals[channel].append(t - before)
        self.stamps[channel] = t
        for sensor, value in zip(self._channels[channel].sensors, values, strict=True):
            self.readings[sensor] = value
        if self._rows < INTERVALS or self._is_stale(channel, t - before):
            self._estimate_periods(t)
        if channel in self._fastest:
            self._pending.add(channel)
            self._last_heard = t
        if self._pending >= self._fastest or not self._rows:
            rows += self._close()
        elif t - self._last_row > STALE_SECONDS:  # the fastest may all have fallen silent
            self._estimate_periods(t)
        return rows

    def _close(self) -> list[ReadingRow]:
        if (t := max(self.stamps)) <= self._last_row or min(self.stamps) == -math.inf:
            return []
        readings = self.readings.copy()
        for number, channel in enumerate(self._channels):
            if self._is_stale(number, t - self.stamps[number]):
                for sensor in channel.sensors:
                    readings[sensor] = math.nan
        self._rows, self._last_row = self._rows + 1, t
        self._pending.clear()
        if self._rows % 8 == 0:
            self._estimate_periods(t)
        return [ReadingRow(t, tuple(readings), *self.motion(t), tuple(self.stamps))]

    def _is_stale(self, channel: int, age: float) -> bool:
        period = self.periods[channel]
        return age > STALE_SECONDS and age > STALE_PERIODS * (period if period < math.inf else 1)

    def _estimate_periods(self, now: float) -> None:
        """A trimmed mean: dropped messages must not lengthen it, nor bunched ones shorten it."""
        for number, intervals in enumerate(self._intervals):
            if usual := sorted(intervals)[: math.ceil(0.9 * len(intervals))]:
                self.periods[number] = sum(usual) / len(usual)
        alive = {
            number: period
            for number, period in enumerate(self.periods)
            if not self._is_stale(number, now - self.stamps[number])
        }
        shortest = min(alive.values())
        self._fastest = {
            number
            for number, period in alive.items()
            # One with no period yet is among them until it is overdue.
            if (period if period < math.inf else now - self.stamps[number]) <= SAME_RATE * shortest
        }
        self._pending &= self._fastest

    def motion(self, t: float) -> tuple[float, float]:
        """A row's `travel` and `turn` at this time."""
        if not self._odometry:
            return math.nan, math.nan
        (earlier, *was), (latest, travel, turn) = self._odometry[0], self._odometry[-1]
        if abs(t - latest) > LONGEST_EXTRAPOLATION:
            return math.nan, math.nan
        share = (t - latest) / max(latest - earlier, BASELINE)
        return travel + share * (travel - was[0]), turn + share * (turn - was[1])
