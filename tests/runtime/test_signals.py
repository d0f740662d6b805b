import signal

import pytest

from bsp_dask.runtime.signals import StopRequest


@pytest.mark.parametrize(("worth_waiting", "done"), [(True, ["work"]), (False, [])])
def test_a_signal_is_put_off_only_while_there_is_something_to_save(worth_waiting, done):
    log = []

    def work():
        with StopRequest().listening(lambda: worth_waiting):
            signal.raise_signal(signal.SIGTERM)
            log.append("work")

    with pytest.raises(SystemExit, match="143"):
        work()
    assert log == done


def test_an_ignored_signal_stays_ignored():
    before, stop = signal.signal(signal.SIGTERM, signal.SIG_IGN), StopRequest()
    try:
        with stop.listening(lambda: True):
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert stop.signal is None
