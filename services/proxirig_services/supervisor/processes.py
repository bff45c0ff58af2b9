"""The supervisor's port onto the operating system."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from proxirig.bus.messages import Message
from proxirig.bus.runtime.scheduling import niceness_of, set_session_niceness
from proxirig.bus.runtime.serving import MISCONFIGURED, SUPERVISED, error_file
from proxirig.bus.service import Emit
from proxirig.rig.config import Rig
from proxirig.rig.places import OpenFolder, bus_directory, holder
from proxirig_services.supervisor import reaper

MEASURE_EVERY = 1.0
FOLDER_POLL = 0.1  # seconds between checks of the rig's folder
STOP_TIMEOUT = 2.0


class Launch(Message, frozen=True):
    service: str


class Signal(Message, frozen=True):
    service: str
    number: int


class Exited(Message, frozen=True):
    service: str
    code: int
    config_error: str = ""  # a mistake in its settings, which no restart can cure


class Usage(Message, frozen=True):
    service: str
    pid: int | None
    settled: bool = False  # it has lasted from one measurement to the next
    cpu_percent: float | None = None
    memory_mb: float | None = None


class FolderState(Message, frozen=True):
    lost: bool


class Processes:
    def __init__(self, rig: Rig, names: list[str]) -> None:
        self._folder, self._names, self._group_of = rig.folder, names, rig.file.group_of
        self._lockstep = rig.file.lockstep
        self._directory = bus_directory(Path(rig.folder))
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._reaper: reaper.OrphanReaper | None = None
        self._closed = threading.Event()

    def open(self, emit: Emit) -> None:
        self._emit = emit
        folder = OpenFolder(Path(self._folder))
        threading.Thread(target=self._measure, daemon=True).start()
        threading.Thread(target=self._watch_folder, args=(folder,), daemon=True).start()

    def send(self, message: Message) -> None:
        if isinstance(message, Launch) and message.service not in self._children:
            self._launch(message.service)
        elif isinstance(message, Signal) and (pid := self._pid(message.service)):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, message.number)

    def close(self) -> None:
        """The gateway goes first, so that the motors are off before anything else is."""
        self._closed.set()
        pids = {name: child.pid for name, child in dict(self._children).items()}
        first = {pids["gateway"]} if "gateway" in pids else set()
        for stage in (first, set(pids.values()) - first):
            reaper.end_groups(list(stage), STOP_TIMEOUT)
        if self._reaper:
            self._reaper.dismiss()

    def _pid(self, name: str) -> int | None:
        child = self._children.get(name)
        return child.pid if child else holder(self._directory, name)

    def _launch(self, name: str) -> None:
        self._reaper = self._reaper or reaper.OrphanReaper()
        # In a session of its own, Ctrl-C reaches the supervisor alone, which stops them in order.
        # A mere process group would keep the terminal, which can suspend it for writing a log line.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "proxirig_services.serve", name, self._folder],
            stdin=subprocess.DEVNULL,
            env=os.environ | {SUPERVISED: "1", "NOTIFY_SOCKET": ""},
            start_new_session=True,
        )
        self._reaper.expect(child.pid)
        if not self._lockstep and (niceness := niceness_of(self._group_of(name))):
            threading.Thread(
                target=set_session_niceness, args=(child.pid, niceness), daemon=True
            ).start()
        for member in self._group_of(name):
            self._children[member] = child
            self._emit(Usage(t=0.0, service=member, pid=child.pid))
        threading.Thread(target=self._wait, args=(name, child), daemon=True).start()

    def _wait(self, name: str, child: subprocess.Popen[bytes]) -> None:
        code, error = child.wait(), ""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)  # whatever it had started
        if code == MISCONFIGURED:
            with suppress(OSError):
                error = error_file(self._directory, name).read_text()
        if self._reaper:
            self._reaper.forget(child.pid)
        for member in self._group_of(name):
            del self._children[member]
            self._emit(Exited(t=0.0, service=member, code=code, config_error=error))

    def _watch_folder(self, folder: OpenFolder) -> None:
        """From a thread, since a folder on the network may be slow to answer."""
        was_lost = False
        while not self._closed.wait(FOLDER_POLL):
            if (lost := folder.lost) != was_lost:
                self._emit(FolderState(t=0.0, lost=lost))
            was_lost = lost

    def _measure(self) -> None:
        known: dict[str, psutil.Process] = {}
        while not self._closed.wait(MEASURE_EVERY):
            for name in self._names:
                usage = Usage(t=time.monotonic(), service=name, pid=None)
                if pid := self._pid(name):
                    with suppress(psutil.Error):
                        settled = name in known and known[name].pid == pid
                        known[name] = process = known[name] if settled else psutil.Process(pid)
                        cpu, memory = process.cpu_percent(), process.memory_info().rss / 2**20
                        usage = Usage(name, pid, settled, cpu, round(memory, 1), t=usage.t)
                self._emit(usage)
