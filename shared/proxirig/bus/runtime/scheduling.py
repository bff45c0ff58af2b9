"""Scheduling priorities that favour the control loop. They need no privilege."""

import os
import time
from collections.abc import Collection
from pathlib import Path

from proxirig.rig.services import service_spec

# A reading passes through these services, in this order, on its way to the motors.
CONTROL_LOOP = "gateway", "inference", "avoidance"
# Linux lets an ordinary user set one autogroup's niceness in each tenth of a second.
AUTOGROUP_INTERVAL, AUTOGROUP_TRIES = 0.1, 100


def niceness_of(services: Collection[str]) -> int:
    return min(service_spec(name).niceness for name in services)


def set_priority(services: Collection[str]) -> None:
    """For the process that runs these services. Call it before any thread starts."""
    os.nice(niceness_of(services))
    # A policy chosen by whoever started the process stays.
    if os.sched_getscheduler(0) == os.SCHED_OTHER and set(services).isdisjoint(CONTROL_LOOP):
        # A batch thread that wakes does not preempt the running one.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def set_session_niceness(leader: int, niceness: int) -> None:
    """With autogroups, Linux shares the CPU between sessions, and a process's own niceness counts
    only within its session. This may take a second."""
    for _ in range(AUTOGROUP_TRIES):
        try:
            Path(f"/proc/{leader}/autogroup").write_text(str(niceness))
        except BlockingIOError:
            time.sleep(AUTOGROUP_INTERVAL)
            continue
        except OSError:  # the kernel has no autogroups, or the process has ended
            pass
        return
