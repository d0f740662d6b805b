"""Putting off SIGTERM and Ctrl-C until a run can save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from bsp_dask.runtime.cluster import log

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Remembers the first signal. A second one stops at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.urgent = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take over the two signals, where Python allows it and nobody has chosen to ignore them."""
        main = threading.current_thread() is threading.main_thread()
        ours = [s for s in _SIGNALS if main and signal.getsignal(s) not in (None, signal.SIG_IGN)]
        before = {number: signal.signal(number, self._receive) for number in ours}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def stop(self) -> NoReturn:
        """End as the signal would have, while letting `finally` blocks run."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)

    def _receive(self, number: int, frame: Any) -> None:
        self.urgent, self.signal = self.signal is not None, number
        if self.urgent:
            self.stop()
        log.warning("Saving at the next barrier. Signal again to stop at once.")
