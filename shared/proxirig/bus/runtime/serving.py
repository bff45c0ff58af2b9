"""Services as a process: their locks, the signals and the exit code."""

import asyncio
import gc
import signal
from collections.abc import Mapping
from pathlib import Path

from proxirig.bus.runtime.fast import FastRunner
from proxirig.bus.runtime.live import LiveRunner
from proxirig.bus.service import Service
from proxirig.bus.transport.endpoints import Endpoints
from proxirig.errors import InputError
from proxirig.rig.config import Rig
from proxirig.rig.loading import load_class
from proxirig.rig.places import claim

WANTS_RESTART = 75  # the exit code after SIGUSR1, which a supervisor or systemd answers
MISCONFIGURED = 78  # the exit code that no restart can cure
SUPERVISED = "PROXIRIG_SUPERVISED"  # set where a supervisor reports configuration errors


def error_file(directory: Path, name: str) -> Path:
    return directory / f"{name}.error"


def build(name: str, choice: str, rig: Rig) -> Service:
    kind = load_class(name, choice, Path(rig.folder))
    if not issubclass(kind, Service):
        raise InputError(f'The {name} "{choice}" must derive from proxirig.bus.service.Service.')
    return kind(rig.as_seen_by(name))


def take_place(endpoints: Endpoints, name: str) -> int:
    """Waits a little for a predecessor that is still stopping. Returns the lock's descriptor."""
    timeout = 0.2 if name.startswith("supervisor") else 3.0
    return claim(endpoints.directory, name, timeout, endpoints.folder)


def serve(services: Mapping[str, tuple[str, Service]], endpoints: Endpoints) -> int:
    """Run these services, each given with its choice in the rig file, until a signal or an order
    ends them, or a handler raises. Returns the exit code."""
    import uvloop  # here, since it is installed only on Linux

    gc.freeze()  # a full collection of all that was imported would stall a handler
    gc.enable()  # a process may start without it
    try:
        return uvloop.run(_run(services, endpoints))
    finally:
        endpoints.close()


async def _run(services: Mapping[str, tuple[str, Service]], endpoints: Endpoints) -> int:
    kind = FastRunner if endpoints.file.lockstep else LiveRunner
    runners = [
        kind(name, choice, service, endpoints) for name, (choice, service) in services.items()
    ]
    code, loop = 0, asyncio.get_running_loop()

    def end(error: BaseException | None = None, number: int = 0) -> None:
        nonlocal code
        code = code or (WANTS_RESTART if number == signal.SIGUSR1 else 0)
        for runner in runners:
            runner.finish(error)

    for runner in runners:
        runner.in_process_peers = [peer for peer in runners if peer is not runner]
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        loop.add_signal_handler(number, end, None, number)
    loop.set_exception_handler(lambda _, context: end(context.get("exception")))
    tasks = [asyncio.create_task(runner.run()) for runner in runners]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    end()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if outcome:
            raise outcome
    return code
