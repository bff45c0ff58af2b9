"""The `proxirig` command. Each command imports what it needs, so that all of them start quickly."""

import atexit
import gc
import io
import os
import sys

from proxirig.errors import InputError, extras_explained
from proxirig_services.cli import urgent


def main() -> None:
    # Our matrices are small. Idle BLAS threads spin, and on a busy machine cost ten times over.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # spares the exit a last collection of all that was imported
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe defaults to a code page
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        with extras_explained():
            if not urgent.answer(sys.argv[1:]):
                from proxirig_services.cli.commands import app

                app()
    except BrokenPipeError:  # the reader closed the pipe
        sys.exit(141)  # as if by SIGPIPE
    except InputError as error:
        sys.exit(f"proxirig: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else error
        sys.exit(f"proxirig: {cause}")
    finally:
        _flush_output()


def _flush_output() -> None:
    """Left to Python's exit, a closed pipe would be reported as an error."""
    try:
        print(end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(f"proxirig: Cannot write the output: {error.strerror}.")
