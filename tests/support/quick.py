"""Savings for tests whose point is neither a process's start nor the baseline's accuracy."""

import io
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

from proxirig_services.cli import main


@contextmanager
def short_baseline():
    """A context or decorator that cuts short what all calibrations add to the chosen method: the
    paper's network, and the synthetic runs among other obstacles."""
    with (
        patch("proxirig.calibration.methods.paper.MAX_STEPS", 4),
        patch("proxirig.calibration.methods.training_set.ELSEWHERE_ROWS", 3000),
    ):
        yield


def in_process(*words, ok=True, cwd="."):
    """As `rigs.proxirig`, without the seconds that a new process spends on imports."""
    argv, status = ["proxirig", *map(str, words)], 0
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with chdir(cwd), patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ending:
            status = ending.code or 0
    if isinstance(status, str):
        print(status, file=err)
        status = 1
    done = CompletedProcess(argv, status, *(one.buffer.getvalue().decode() for one in (out, err)))
    assert (status == 0) == ok, done.stdout + done.stderr
    return done
