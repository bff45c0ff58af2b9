"""The live runner at the fast pace, where the simulator's ticks are the clock."""

from proxirig.bus.housekeeping import Ack, Tick
from proxirig.bus.messages import Message, Permit
from proxirig.bus.runtime.clocks import TickedClock
from proxirig.bus.runtime.live import LiveRunner
from proxirig.bus.runtime.lockstep import LockstepCoordinator, TickLedger
from proxirig.bus.service import Service
from proxirig.bus.topics import TOPIC_OF, TOPICS, Topic
from proxirig.bus.transport.endpoints import Endpoints
from proxirig.bus.transport.subscriber import Delivery


class FastRunner(LiveRunner):
    _clock: TickedClock

    def __init__(self, name: str, choice: str, service: Service, endpoints: Endpoints) -> None:
        services = (*endpoints.file.supervisors, *endpoints.file.choices)
        self._coordinator = LockstepCoordinator(services) if name == "simulator" else None
        super().__init__(name, choice, service, endpoints)
        self._ledger = TickLedger(name, self._inputs())
        self._last_ack: Ack | None = None
        self._paused = False

    def _make_clock(self) -> TickedClock:
        return TickedClock()

    def _inputs(self) -> set[Topic]:
        kinds = (Ack, Permit) if self._coordinator else (Tick,)
        return super()._inputs() | {TOPIC_OF[kind] for kind in kinds}

    def _handle(self, batch: list[Delivery]) -> None:
        # Inputs before timers, or a timer would judge as stale what is waiting in this batch.
        super()._handle(batch)
        self._run_due_timers()
        for topic, envelope, message in batch:
            self._ledger.received(topic, envelope.seq)
            if self._coordinator and isinstance(message, Ack):
                self._coordinator.take(message, envelope.run)
            elif self._coordinator and isinstance(message, Permit):
                self._coordinator.armed = message.task is not None
        self._on_idle()
        self._loop.soon(self._poll_subscriptions)

    def _run_due_timers(self) -> None:
        self._run_timers(self._timers.take_due(now := self._clock.now()), now)

    def _wake_for_timers(self) -> None:
        """Only ticks move this clock."""

    def _heartbeat(self) -> None:
        self._last_ack = None  # repeated, like the tick, for whoever has just restarted
        super()._heartbeat()
        if self._coordinator and self._started:
            self._publish(Tick(t=self._clock.now()))

    def _publish(self, message: Message) -> tuple[str, int]:
        name, seq = super()._publish(message)
        self._ledger.published(TOPICS[name], seq, self._clock.now())
        return name, seq

    def _on_idle(self) -> None:
        ack = self._ledger.ack(self._clock.now(), busy=self._jobs > 0)
        if not self._coordinator:
            if ack != self._last_ack:
                self._last_ack = ack
                self._publish(ack)
            return
        self._coordinator.take(ack)
        if not self._coordinator.idle_at(ack.t):
            return
        if not (pause := self._coordinator.pause()):
            self._clock.move_to(self._coordinator.next_tick(ack.t))
            self._publish(Tick(t=self._clock.now()))
            self._run_due_timers()
        elif not self._paused:
            self._paused = True
            self._loop.later(pause, self._resume)

    def _resume(self) -> None:
        self._paused = False
        self._on_idle()
