import numpy as np
import pyarrow as pa
import pytest

from bsp_dask.kernels.sorting import CountingSort, offsets_of, owners, ranks, spans


@pytest.mark.parametrize(
    ("rows", "count"), [(0, 0), (50, 7), (300_000, 129), (300_000, 70_001), (300_000, 9_000_000)]
)
def test_counting_sort_is_numpys_stable_sort(rows, count):
    random = np.random.default_rng(rows + count)
    groups = (random.random(rows) ** 3 * count).astype(np.uint32)
    values, order = random.random(rows), np.argsort(groups, kind="stable")
    sort = CountingSort(groups, count)
    assert np.array_equal(sort.apply(values), values[order])
    assert sort.apply(pa.array(values)).equals(pa.array(values[order]))
    assert np.array_equal(owners(sort.offsets), groups[order])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ranks_order_floats_with_one_zero_and_nan_last(dtype):
    floats = np.array([-np.inf, -2, -1e-40, -0.0, 0.0, 1e-40, 2, np.inf, np.nan, -np.nan], dtype)
    found = ranks(floats)
    assert (found[1:] > found[:-1]).tolist() == [1, 1, 1, 0, 1, 1, 1, 1, 0]
    assert (found[3], found[8]) == (found[4], found[9])


def test_spans_lays_ranges_end_to_end():
    assert spans(np.array([7, 3, 0]), offsets_of(np.array([2, 0, 3]))).tolist() == [7, 8, 0, 1, 2]
