"""Each topic's rate, age and losses, from the totals in the services' heartbeats."""

from collections import defaultdict, deque
from itertools import pairwise
from typing import NamedTuple

from proxirig.bus.housekeeping import HEARTBEAT, Health, TopicStatus, Traffic

WINDOW = 10  # heartbeats of the supervisor


class TopicCounts(NamedTuple):
    """One service's counts for one topic."""

    totals: Traffic
    gained: int
    age: float | None


class TrafficMeter:
    """Readers' totals count as much as senders', so a service that sends none is measured too."""

    def __init__(self) -> None:
        self._latest: dict[str, dict[str, Traffic]] = {}
        self._reported: dict[str, float] = {}
        self._history: deque[tuple[float, dict[str, dict[str, Traffic]]]] = deque(maxlen=WINDOW)

    def take(self, health: Health) -> None:
        self._latest[health.service] = health.traffic
        self._reported[health.service] = health.t

    def has_counted(self, service: str, topic: str) -> bool:
        return self._latest.get(service, {}).get(topic, Traffic()).count > 0

    def tick(self, now: float) -> None:
        self._history.append((now, dict(self._latest)))

    def report(self, now: float) -> dict[str, TopicStatus]:
        (then, earlier), (last, later) = self._history[0], self._history[-1]
        # Heartbeats go by the wall clock, so at the fast pace each spans more of the rig's time.
        period = max([HEARTBEAT, *(end[0] - start[0] for start, end in pairwise(self._history))])
        reports: dict[str, list[TopicCounts]] = defaultdict(list)
        for service, topics in self._latest.items():
            # Until its next heartbeat is overdue, a service's ages stand as it reported them.
            as_of = max(self._reported[service], now - 1.5 * period)
            for topic, traffic in topics.items():
                counts = [
                    at.get(service, {}).get(topic, Traffic()).count for at in (earlier, later)
                ]
                age = None if traffic.newest is None else max(0.0, as_of - traffic.newest)
                reports[topic].append(TopicCounts(traffic, counts[1] - counts[0], age))
        return {topic: _combined(reports[topic], last - then) for topic in sorted(reports)}


def _combined(reports: list[TopicCounts], seconds: float) -> TopicStatus:
    return TopicStatus(
        rate=round(max(0, *(report.gained for report in reports)) / seconds, 1)
        if seconds > 0
        else 0.0,
        age=min(
            (round(report.age, 3) for report in reports if report.age is not None), default=None
        ),
        drops=sum(report.totals.missed for report in reports),
        rejected=sum(report.totals.rejected for report in reports),
    )
