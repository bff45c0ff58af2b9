"""`up`, `serve` and `halt`: the entry points of a rig's processes."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import structlog

from proxirig.bus.runtime import serving
from proxirig.bus.runtime.scheduling import set_priority
from proxirig.bus.transport.endpoints import Endpoints
from proxirig.errors import InputError, extras_explained
from proxirig.logging import configure_logging
from proxirig.rig.config import Rig, load_rig
from proxirig.rig.places import bus_directory
from proxirig.rig.services import BY_HAND, DEFAULT


def supervise(folder: Path, *, launching: bool) -> int:
    from proxirig_services.supervisor.service import Supervisor

    rig = load_rig(folder)
    endpoints = Endpoints(folder, rig.file)
    if rig.file.hosts and not endpoints.host:
        raise InputError(f"None of the addresses under [hosts] in {folder} is this machine's.")
    name = f"supervisor@{endpoints.host}" if endpoints.host else "supervisor"
    serving.take_place(endpoints, name)
    configure_logging(name)
    supervisor = Supervisor(rig.as_seen_by(name), name, launching=launching)
    return serving.serve({name: ("default", supervisor)}, endpoints)


def end_with_stdin() -> None:
    """For a rig started by another program, which may be killed before it can say so."""

    def wait() -> None:
        while os.read(0, 1024):
            pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def serve(name: str, folder: Path, chosen: str | None) -> int:
    """Run one service, and any that the rig file puts together with it. Returns the exit code."""
    if name == "supervisor":
        return supervise(folder, launching=False)
    configure_logging(name)
    try:
        with extras_explained():
            return _serve(name, load_rig(folder), chosen)
    except InputError as error:
        if os.environ.get(serving.SUPERVISED):
            with suppress(OSError):  # a full disk
                serving.error_file(bus_directory(folder), name).write_text(str(error))
                return serving.MISCONFIGURED
        print(f"proxirig: {error}", file=sys.stderr)
        return serving.MISCONFIGURED
    except Exception:
        structlog.get_logger().exception("crashed")
        return 1


def _serve(name: str, rig: Rig, chosen: str | None) -> int:
    if name not in rig.file.choices:
        raise InputError(f"This rig has no `{name}`. It has: {', '.join(rig.file.choices)}.")
    endpoints = Endpoints(Path(rig.folder), rig.file)
    if not endpoints.is_local(name):
        raise InputError(f"The rig file places the {name} on the host {rig.file.host_of(name)}.")
    group = rig.file.group_of(name)
    locks = [serving.take_place(endpoints, member) for member in group]
    if not rig.file.lockstep:  # in lockstep every service holds time up equally
        set_priority(group)
    services = {}
    for member in group:
        choice = (member == name and chosen) or rig.file.choices[member]
        if isinstance(choice, tuple):
            _exec_command(choice, name, endpoints, locks[0])
        choice = DEFAULT if choice == BY_HAND else choice
        services[member] = choice, serving.build(member, choice, rig)
    return serving.serve(services, endpoints)


def _exec_command(command: tuple[str, ...], name: str, endpoints: Endpoints, lock: int) -> NoReturn:
    """The command keeps this process's id and its lock. `python` means this very Python."""
    os.set_inheritable(lock, True)
    os.chdir(endpoints.folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    variables = {"PROXIRIG_BUS": str(endpoints.directory), "PROXIRIG_SERVICE": name, "PATH": path}
    try:
        os.execvpe(command[0], command, os.environ | variables)
    except OSError as error:
        raise InputError(f"Cannot run the {name} `{command[0]}`: {error.strerror}.") from error


def halt(folder: Path) -> None:
    """Stop the motors directly, for when the gateway has died without doing so."""
    from proxirig_services.gateway import link

    rig = load_rig(folder)
    if not rig.file.simulated:  # the simulated robot times out by itself
        serving.take_place(Endpoints(folder, rig.file), "gateway")
        driver = link.load_driver(rig)
        driver.open()
        link.halt(driver)
