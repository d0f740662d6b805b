import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from bsp_dask.kernels.hashing import chain, hash_column


def splitmix(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) % 2**64
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) % 2**64
    return x ^ x >> 31


def test_hashes_stay_what_snapshots_recorded():
    assert splitmix(0) == 0xE220A8397B1DCDAF  # the generator's published first value
    assert chain(np.array([5], np.uint64), 9).tolist() == [splitmix(splitmix(5) ^ 9)]
    assert hash_column(np.array([-1])).tolist() == [splitmix(splitmix(2**64 - 1) ^ 1)]
    assert hash_column(pa.array(["a"])).tolist() == [splitmix(splitmix(3) ^ ord("a"))]


def test_width_and_storage_do_not_matter():
    assert hash_column(np.array([-3], np.int8)) == hash_column(pa.array([-3]))
    assert hash_column(np.array([-0.0], np.float32)) == hash_column(np.array([0.0]))
    assert hash_column(pa.array(["x", "é"])[1:]) == hash_column(pa.array(["é"], pa.large_string()))


@pytest.mark.parametrize(
    "values",
    [
        [0, 1, None],
        [0.0, float("nan"), None],
        ["", "\0", "ab", "ba", None],
        [[], [0], [0, 0], [1, 2], [2, 1], None],
        [{"a": 1, "b": 2}, {"a": 2, "b": 1}, None],
        [Decimal("1.5"), Decimal("1.6")],
        [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
    ],
)
def test_different_values_hash_differently(values):
    assert len(set(hash_column(pa.array(values)).tolist())) == len(values)
