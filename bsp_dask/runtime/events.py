"""The logger `bsp_dask`, and the events of a run that go to it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from bsp_dask.runtime.credentials import without_credentials

Kind = Literal["start", "superstep", "snapshot", "resume", "recovery", "end"]
Listener = Callable[[Kind, dict[str, Any]], None]

_LEVELS = {"superstep": logging.DEBUG, "recovery": logging.WARNING}
_listeners: list[Listener] = []


def _hide_credentials(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if (safe := without_credentials(message)) != message:
        record.msg, record.args = safe, ()
    return True


log = logging.getLogger("bsp_dask")
log.addFilter(_hide_credentials)


def log_event(kind: Kind, message: str, **details: Any) -> None:
    """`details` are plain values without credentials. Listeners hear of it at any log level."""
    extra = {"bsp_event": kind, "bsp_details": details}
    log.log(_LEVELS.get(kind, logging.INFO), "%s", message, extra=extra, stacklevel=2)
    for listener in _listeners:
        listener(kind, details)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener` with each event of this process."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
