import numpy as np
import pyarrow as pa
import pytest

from bsp_dask.kernels.sorting import CountingSort, offsets_of, owners, spans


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


def test_spans_lays_ranges_end_to_end():
    assert spans(np.array([7, 3, 0]), offsets_of(np.array([2, 0, 3]))).tolist() == [7, 8, 0, 1, 2]
