"""Deferring SIGTERM and Ctrl-C until a run can save."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from bsp_dask.runtime.events import log

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Remembers the first signal. A second one stops at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.urgent = False

    @contextmanager
    def listening(self, worth_waiting: Callable[[], bool]) -> Iterator[None]:
        """Handle the two signals, if this is the main thread and they are not being ignored.

        A signal takes effect at the next `check` or when the block ends, and at once if there is
        nothing `worth_waiting` for.
        """
        main = threading.current_thread() is threading.main_thread()
        ours = [s for s in _SIGNALS if main and signal.getsignal(s) not in (None, signal.SIG_IGN)]
        before = {s: signal.signal(s, partial(self._receive, worth_waiting)) for s in ours}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        self.check()

    def check(self) -> None:
        """After a signal, end as it would have, while letting `finally` blocks run."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal:
            raise SystemExit(128 + self.signal)

    def _receive(self, worth_waiting: Callable[[], bool], number: int, frame: Any) -> None:
        self.urgent, self.signal = self.signal is not None or not worth_waiting(), number
        if self.urgent:
            self.check()
        log.warning("Saving at the next barrier. Signal again to stop at once.")
