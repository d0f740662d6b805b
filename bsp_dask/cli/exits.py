"""How the command ends: 2 for a mistake, 1 for an exception, 128 + n for a signal."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from bsp_dask.errors import Error

INTERRUPTED, TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM
GRACE_SECONDS = 2
# The module that a user's file runs as. The file's own name may be that of a library.
MODULE = "__program__"


@contextmanager
def exit_codes() -> Iterator[None]:
    """Turn what is raised into a message and an exit code, once all cleaning up is done."""
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        _leave(INTERRUPTED)
    except SystemExit as stop:
        if stop.code == TERMINATED:
            _leave(TERMINATED)
        raise
    except Error as error:
        _say("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]), "red")
        raise SystemExit(2) from None
    except Exception as error:
        _say(_traceback(error))
        raise SystemExit(1) from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _say(message: str, style: str = "") -> None:
    # These import Dask, which `--help` does without.
    from bsp_dask.cli.terminal import say
    from bsp_dask.runtime.credentials import without_credentials

    say(without_credentials(message), style)


def _terminate(number: int, frame: Any) -> NoReturn:
    raise SystemExit(TERMINATED)


def _leave(code: int) -> NoReturn:
    """Python waits for its threads before it exits, and one may be in a Compute of an hour."""
    deadline = threading.Timer(GRACE_SECONDS, _exit_now, [code])
    deadline.daemon = True
    deadline.start()
    raise SystemExit(code) from None


def _exit_now(code: int) -> NoReturn:
    try:
        if scratch := sys.modules.get("bsp_dask.scratch"):  # or else there are no files
            scratch.remove_all()
    finally:
        os._exit(code)


def _traceback(error: Exception) -> str:
    """Start at the first frame in the user's file, if any. A `SyntaxError` needs no frames."""
    link = error.__traceback__
    while link and link.tb_frame.f_globals.get("__name__") != MODULE:
        link = link.tb_next
    if not link and not isinstance(error, SyntaxError):
        link = error.__traceback__
    return "".join(traceback.format_exception(None, error, link)).rstrip()
