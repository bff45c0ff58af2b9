"""The supervisor's decisions. The test stands in for the operating system."""

import itertools
import signal

import pytest

from proxirig.bus.housekeeping import Health, Pulse, Status, Traffic
from proxirig.bus.orders import Restart
from proxirig.bus.stepped import SteppedRunner
from proxirig.rig.config import Rig, RigFile
from proxirig_services.supervisor import supervised
from proxirig_services.supervisor.processes import Exited, Launch, Signal, Usage
from proxirig_services.supervisor.service import Supervisor


class Host:
    def __init__(self, robot, launching=True, **services):
        self.runner, self.pids, self.numbers = SteppedRunner(), {}, itertools.count(100)
        self.launches, self.signals = self.runner.watch(Launch), self.runner.watch(Signal)
        self.statuses, self.pulses = self.runner.watch(Status), self.runner.watch(Pulse)
        self.runner.listen(Launch, lambda launch: self.start(launch.service))
        rig = Rig(robot=robot, file=RigFile(services=services))
        self.runner.add(Supervisor(rig, launching=launching))

    def start(self, name):
        self.pids[name] = next(self.numbers)
        self.runner.send(Usage(t=0, service=name, pid=self.pids[name]))

    def crash(self, name):
        del self.pids[name]
        self.runner.send(Exited(t=0, service=name, code=1))

    def run(self, seconds, silent=()):
        for _ in range(round(seconds / 0.2)):
            self.runner.run(0.2)
            now = self.runner.now
            traffic = {topic: Traffic(round(20 * now), now) for topic in ("readings", "pose")}
            for name in self.pids.keys() - set(silent):
                self.runner.send(Health(t=now, service=name, pid=self.pids[name], traffic=traffic))

    def service(self, name):
        return self.statuses[-1].services[name]


def test_it_is_ready_without_what_is_left_to_be_run_by_hand(khepera):
    host = Host(khepera, avoidance="by hand")
    host.run(3)
    assert host.statuses[-1].ready
    assert host.service("avoidance").state == "absent"
    assert host.statuses[-1].topics["readings"].rate == pytest.approx(20, abs=0.1)


def test_a_crash_loop_backs_off_then_gives_up_until_restarted(khepera):
    host, waits = Host(khepera), []
    host.run(1)
    while host.service("control").state != "failed":
        host.crash("control")
        assert "control" in host.pulses[-1].down
        crashed = host.runner.now
        host.run(3)
        waits.append(host.launches[-1].t - crashed)
    assert waits[:-1] == sorted(waits[:-1])
    assert waits[0] < 0.3 < 2 < waits[-2]
    assert "6 crashes" in host.service("control").note
    assert not host.statuses[-1].ready
    host.runner.order(Restart("control", "library"))
    host.run(1)
    assert host.statuses[-1].ready


def test_a_restarted_gateway_is_ready_only_once_it_could_be_armed(khepera):
    host = Host(khepera)
    host.run(1)
    host.crash("gateway")
    host.runner.run(0.2)
    now, pid = host.runner.now, host.pids["gateway"]
    host.runner.send(Health(t=now, service="gateway", pid=pid))
    assert (host.pulses[-1].down, host.statuses[-1].waiting_for) == ((), ("readings",))
    host.run(0.4)
    assert host.statuses[-1].ready


def test_rare_crashes_are_never_given_up_on(khepera, monkeypatch):
    host = Host(khepera)
    monkeypatch.setattr(supervised, "CRASH_WINDOW", 40.0)
    for _ in range(10):
        host.run(7)
        host.crash("control")
    host.run(1)
    assert (host.service("control").state, host.service("control").restarts) == ("running", 10)


def test_a_slow_crash_loop_is_given_up_on_too(khepera):
    host = Host(khepera)
    for _ in range(8):
        host.run(7)
        assert host.service("control").state == "running"
        host.crash("control")
    host.run(7)
    assert host.service("control").state == "failed"
    assert "8 crashes within an hour" in host.service("control").note
    host.runner.order(Restart("control", "library"))
    host.run(1)
    host.crash("control")
    host.run(1)
    assert host.statuses[-1].ready


def test_only_the_silent_service_is_killed(khepera):
    host = Host(khepera)
    host.run(1)
    host.run(3, silent=["inference"])
    assert {(one.service, one.number) for one in host.signals} == {("inference", signal.SIGKILL)}
    assert host.pulses[-1].quiet == ("inference",)


def test_under_systemd_it_only_watches(khepera):
    host = Host(khepera, launching=False)
    for name in RigFile().choices:
        host.start(name)
    host.run(1)
    assert host.statuses[-1].ready
    host.run(3, silent=["control"])
    assert host.statuses[-1].waiting_for == ("control",)
    host.start("control")
    host.run(1)
    assert (host.statuses[-1].ready, host.service("control").restarts) == (True, 1)
    assert not host.launches
    assert not host.signals
