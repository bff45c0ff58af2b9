"""Lockstep simulation, the fast pace: time advances once every service has acknowledged a tick."""

import time
from collections.abc import Iterable

from proxirig.bus.housekeeping import Ack, Status, Tick
from proxirig.bus.topics import Topic

STEP = 0.05
DELIVERY_TIMEOUT = 2.0  # wall seconds to wait for a message that may have been lost


class TickLedger:
    """What one service has published at this tick, and the last it has seen of each input."""

    def __init__(self, service: str, inputs: Iterable[Topic]) -> None:
        self._service = service
        self._seen = {topic.name: 0 for topic in inputs if _paced(topic)}
        self._published: dict[str, tuple[float, int]] = {}

    def received(self, topic: Topic, seq: int) -> None:
        if topic.name in self._seen:
            self._seen[topic.name] = seq

    def published(self, topic: Topic, seq: int, now: float) -> None:
        if _paced(topic):
            self._published[topic.name] = now, seq

    def ack(self, now: float, busy: bool) -> Ack:
        published = {name: seq for name, (at, seq) in self._published.items() if at == now}
        return Ack(
            t=now, service=self._service, busy=busy, published=published, seen=dict(self._seen)
        )


class LockstepCoordinator:
    """Runs beside the simulator. The rig is idle once every service has answered the tick, and
    each message published since has been seen by all its readers. One that has just restarted
    was not there to see them."""

    def __init__(self, services: Iterable[str]) -> None:
        self._services = set(services)
        self._acks: dict[str, Ack] = {}
        self._runs: dict[str, int] = {}
        self._restarted: set[str] = set()  # since the last tick
        self._changed_at = self._ticked_at = time.monotonic()
        self.armed = False  # the gateway, for a task

    def take(self, ack: Ack, run: int = 0) -> None:
        if self._runs.setdefault(ack.service, run) != run:
            self._runs[ack.service] = run
            self._restarted.add(ack.service)
        if self._acks.get(ack.service) != ack:
            self._acks[ack.service], self._changed_at = ack, time.monotonic()

    def idle_at(self, now: float) -> bool:
        acks = self._acks.values()
        if self._services - self._acks.keys() or any(ack.t < now or ack.busy for ack in acks):
            return False
        delivered = all(
            reader.seen.get(topic, seq) == seq
            for writer in acks
            for topic, seq in writer.published.items()
            for reader in acks
            if reader.service not in self._restarted
        )
        return delivered or time.monotonic() - self._changed_at > DELIVERY_TIMEOUT

    def pause(self) -> float:
        """The wall seconds until the next tick. With no task, haste would only use up the CPU."""
        return 0.0 if self.armed else max(0.0, self._ticked_at + STEP - time.monotonic())

    def next_tick(self, now: float) -> float:
        self._ticked_at = time.monotonic()
        self._restarted.clear()
        return round(now + STEP, 6)


def _paced(topic: Topic) -> bool:
    """Heartbeats and the like go by the wall clock, so no tick waits for them."""
    return topic.owner != "any" and topic.schema not in (Tick, Status)
