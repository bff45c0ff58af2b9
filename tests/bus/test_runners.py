"""The stepped runner, timers and clocks. The live runner is tested in tests/live."""

import time

import numpy as np
import pytest
from msgspec import Struct

from proxirig.arrays import Floats
from proxirig.bus.housekeeping import Ack, Health
from proxirig.bus.messages import Latch, Pose
from proxirig.bus.runtime.clocks import FollowingClock
from proxirig.bus.runtime.handlers import TimerSchedule
from proxirig.bus.runtime.lockstep import LockstepCoordinator
from proxirig.bus.service import Job, Service, every, on
from proxirig.bus.stepped import SteppedRunner
from proxirig.bus.transport.codec import Envelope


class Ticker(Service):
    @every(0.3)
    def tick(self, now):
        yield Pose(t=now, x=0, y=0, theta=0)


class Answerer(Service):
    @on(Pose)
    def answer(self, pose, now):
        yield Job(lambda emit: emit(Latch(t=now, stopped=pose.t == now)))


def test_timers_messages_and_jobs_run_in_time_order():
    runner = SteppedRunner([Answerer(None), Ticker(None)])
    answers = runner.watch(Latch)
    runner.run(1.0)
    assert [one.t for one in answers] == pytest.approx([0, 0.3, 0.6, 0.9])
    assert all(one.stopped for one in answers)
    assert runner.now == 1.0


def test_a_timer_neither_bursts_after_a_pause_nor_sleeps_when_the_clock_is_set_back():
    agenda = TimerSchedule(Ticker(None))
    fired = [bool(agenda.take_due(now)) for now in (0, 0.1, 0.31, 0.6, 50, 50.1, 2, 2.1, 2.3)]
    assert fired == [True, False, True, True, True, False, True, False, True]


def test_a_snapshot_holds_arrays_and_messages():
    class State(Struct):
        grid: Floats
        pose: Pose | None = None

    old, new = Service(None), Service(None)
    old.state, new.state = State(np.eye(2), Pose(t=1, x=2, y=3, theta=4)), State(np.zeros(0))
    new.restore(old.snapshot())
    assert new.state.pose == old.state.pose
    assert new.state.grid.tolist() == [[1, 0], [0, 1]]


def test_another_hosts_clock_follows_the_gateway_and_is_never_ahead(monkeypatch):
    local, clock = 500.0, FollowingClock()
    monkeypatch.setattr(time, "monotonic", lambda: local)

    def hear(sent, run=1):
        clock.observe(Envelope(1, 1, run), Health(t=sent, service="gateway", pid=1))

    hear(10.0 - 0.004)
    local += 5
    hear(11.0)  # held up for four seconds by a bad link
    assert 14.99 < clock.now() <= 15.0
    hear(2.0, run=2)  # its host has rebooted
    assert clock.now() == 2.0


def test_time_waits_for_every_answer_every_message_and_every_job():
    conductor = LockstepCoordinator(["a", "b"])
    conductor.take(Ack(t=1, service="a", busy=False, published={"pose": 4}, seen={}))
    assert not conductor.idle_at(1)
    for t, busy, seen, idle in [
        (0, False, 4, 0),
        (1, False, 3, 0),
        (1, True, 4, 0),
        (1, False, 4, 1),
    ]:
        conductor.take(Ack(t=t, service="b", busy=busy, published={}, seen={"pose": seen}))
        assert conductor.idle_at(1) == idle


def test_time_does_not_wait_for_what_was_sent_before_a_reader_restarted():
    coordinator = LockstepCoordinator(["a", "b"])
    for t, run, idle in [(1, 1, False), (2, 2, True), (3, 2, False)]:
        coordinator.take(Ack(t=t, service="a", busy=False, published={"pose": t}, seen={}))
        coordinator.take(Ack(t=t, service="b", busy=False, published={}, seen={"pose": 0}), run)
        assert coordinator.idle_at(t) == idle
        coordinator.next_tick(t)
