import numba
import numpy as np

from bsp_dask.kernels.jit import kernel


def test_one_compilation_serves_every_form_of_array(monkeypatch):
    dispatchers = []
    real = numba.njit

    def without_a_cache_folder(cache=False, **options):
        if cache:
            raise RuntimeError("no locator available")
        return lambda function: dispatchers.append(real(**options)(function)) or dispatchers[-1]

    monkeypatch.setattr(numba, "njit", without_a_cache_folder)
    last = kernel(lambda values: values[-1])
    plain = np.arange(4)
    unaligned = np.frombuffer(b"\0" + plain.tobytes(), np.int64, offset=1)
    assert [last(plain), last(plain[::2]), last(unaligned)] == [3, 2, 3]
    assert len(dispatchers[0].signatures) == 1
