"""The supervisor service: it keeps the others running, and publishes the rig's status."""

import signal

import structlog

from proxirig.bus.housekeeping import HEARTBEAT, Health, Pulse, Status
from proxirig.bus.messages import Latch, Message, ModelInUse, Notice, Permit
from proxirig.bus.orders import Down, Restart
from proxirig.bus.service import Exit, Outputs, Port, Service, every, on
from proxirig.bus.topics import TOPICS
from proxirig.errors import InputError
from proxirig.rig.config import Rig
from proxirig_services.supervisor.processes import (
    Exited,
    FolderState,
    Launch,
    Processes,
    Signal,
    Usage,
)
from proxirig_services.supervisor.supervised import SupervisedProcess
from proxirig_services.supervisor.traffic import TrafficMeter

log = structlog.get_logger()


class Supervisor(Service):
    """Without `launching` it only watches, as under systemd."""

    waits_for_peers = False
    wakes_for_messages = False

    def __init__(self, rig: Rig, name: str = "supervisor", *, launching: bool = False) -> None:
        super().__init__(rig)
        self._name, self._launching = name, launching
        local = [one for one in rig.file.choices if rig.file.supervisor_of(one) == name]
        self._supervised = {
            one: SupervisedProcess(one, rig.file.kind_of(one), launching) for one in local
        }
        self._traffic = TrafficMeter()
        self._stopped, self._was_ready = False, False
        self._permit: Permit | None = None
        self._model: str | None = None
        self._folder_lost = False

    def port(self) -> Port:
        return Processes(self.rig, list(self._supervised))

    def start(self, stored: Message | None, now: float) -> Outputs:
        yield from self.watch(now)

    @on(Down)
    def shut_down(self, order: Down, now: float) -> Outputs:
        """Children are stopped as the port closes. Services that systemd started are told here."""
        if not self._launching:
            for name, process in self._supervised.items():
                if process.pid and process.kind != "by hand":
                    yield Signal(t=now, service=name, number=signal.SIGTERM)
        yield Exit()

    @on(Restart)
    def restart(self, order: Restart, now: float) -> Outputs:
        name = order.service
        if not (process := self._supervised.get(name)):
            raise InputError(f"This rig started without `{name}`. Bring it down and up to add it.")
        if not self._launching and not process.pid:
            raise InputError(f"The {name} is not running. Start it with systemctl, or by hand.")
        if process.kind == "by hand" and process.pid:
            raise InputError(f"The {name} was started by hand. End it yourself first.")
        if process.pid:
            yield Signal(t=now, service=name, number=signal.SIGUSR1)
        for member in self.rig.file.group_of(name):
            self._supervised[member].replace(order.kind)
        yield self._status(now)

    @on(Health)
    def take_heartbeat(self, health: Health, now: float) -> Outputs:
        self._traffic.take(health)
        if (process := self._supervised.get(health.service)) and process.on_health(health):
            yield from self.pulse(now)  # the gateway must know before anyone is told "ready"
            yield self._status(now)

    @on(Usage)
    def take_usage(self, usage: Usage, now: float) -> None:
        self._supervised[usage.service].on_usage(usage)

    @on(Exited)
    def take_exit(self, exited: Exited, now: float) -> Outputs:
        process = self._supervised[exited.service]
        process.on_exit(exited)
        if exited.config_error and not self._was_ready:
            raise InputError(exited.config_error)
        report = log.error if process.state == "failed" else log.warning
        facts = {"code": exited.code, "now": process.state, "why": process.note}
        report("a service ended", name=process.name, **facts)
        yield from self.pulse(now)
        yield self._status(now)

    @on(FolderState)
    def take_folder_state(self, folder: FolderState, now: float) -> Outputs:
        """The rig stays up, so that `stop` can still hold the robot."""
        self._folder_lost = folder.lost
        yield from self.pulse(now)
        yield self._status(now)
        log.warning(self._problem() or "the rig's folder is back")

    @on(Notice)
    def take_notice(self, notice: Notice, now: float) -> None:
        if process := self._supervised.get(notice.service):
            process.note = notice.text

    @on(Latch)
    def take_latch(self, latch: Latch, now: float) -> Outputs:
        self._stopped = latch.stopped
        yield self._status(now)

    @on(Permit)
    def take_permit(self, permit: Permit, now: float) -> Outputs:
        before, self._permit = self._permit, permit
        if not before or (before.task, before.reason) != (permit.task, permit.reason):
            yield self._status(now)

    @on(ModelInUse)
    def take_model(self, model: ModelInUse, now: float) -> Outputs:
        self._model = model.source
        yield self._status(now)

    @every(0.05)
    def pulse(self, now: float) -> Outputs:
        vital = [process for process in self._supervised.values() if process.role.vital]
        yield Pulse(
            t=now,
            supervisor=self._name,
            down=tuple(one.name for one in vital if one.state in ("restarting", "failed")),
            quiet=tuple(process.name for process in vital if process.quiet),
            hazard="the rig's folder was moved or deleted" if self._folder_lost else "",
        )

    @every(HEARTBEAT, wall_clock=True)
    def watch(self, now: float) -> Outputs:
        for name, process in self._supervised.items():
            match process.tick():
                case "launch":
                    yield Launch(t=now, service=name)
                case "kill":
                    log.warning("a service hangs", name=name)
                    yield Signal(t=now, service=name, number=signal.SIGKILL)
        self._traffic.tick(now)
        yield self._status(now)

    def _status(self, now: float) -> Status:
        topics = self._traffic.report(now)
        expected = {name: process for name, process in self._supervised.items() if process.expected}
        waiting = [name for name, process in expected.items() if process.state != "running"]
        for topic in TOPICS.values():
            if topic.needed and (owner := expected.get(topic.owner)):
                age = topics[topic.name].age if topic.name in topics else None
                # After a restart, its readers still report what the last process sent.
                sent = owner.kind != "library" or self._traffic.has_counted(owner.name, topic.name)
                if age is None or age > 1.0 or not sent:
                    waiting.append(topic.name)
        if self._folder_lost:
            waiting.append("its folder")
        if not waiting and not self._was_ready:
            self._was_ready = True
            log.info("the rig is ready", rig=self.rig.file.name)
        return Status(
            t=now,
            supervisor=self._name,
            ready=not waiting,
            waiting_for=tuple(waiting),
            stopped=self._stopped,
            moving=bool(self._permit and self._permit.task),
            last_stop=self._permit.reason if self._permit else "",
            model=self._model,
            services={name: process.status() for name, process in self._supervised.items()},
            topics=topics,
            problem=self._problem(),
        )

    def _problem(self) -> str:
        if not self._folder_lost:
            return ""
        return (
            f"The rig's folder, {self.rig.folder}, was moved or deleted. Move it back, or run "
            "`proxirig down` with either name and start the rig from its new place."
        )
