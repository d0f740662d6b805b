import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsp_dask.kernels import ids
from bsp_dask.kernels.ids import distinct, distinct_ids, find, range_of

# Few letters and shared beginnings, so that strings tie on their first eight bytes.
TEXT = st.builds(
    str.__add__, st.sampled_from(["", "https://", "https://example"]), st.text("\0aé😀", max_size=9)
)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "uint32", "int8"])
@given(data=st.data())
def test_distinct_agrees_with_numpy_over_the_whole_range(dtype, data):
    limits = np.iinfo(dtype)
    near = data.draw(st.sampled_from([limits.min, 0, limits.max - 100]))
    numbers = data.draw(
        st.sampled_from([st.integers(limits.min, limits.max), st.integers(near, near + 100)])
    )
    arrays = [np.array(data.draw(st.lists(numbers)), dtype) for _ in range(2)]
    expected, inverse = np.unique(np.concatenate(arrays), return_inverse=True)
    values, codes = distinct(*arrays)
    assert values.tolist() == expected.tolist()
    assert codes.tolist() == inverse.tolist()


def test_distinct_outgrows_its_first_hash_table():
    random = np.random.default_rng(0)
    numbers = random.choice(random.integers(-(2**63), 2**63 - 1, 50_000), 200_000)
    values, codes = distinct(numbers)
    assert np.array_equal(values, np.unique(numbers))
    assert np.array_equal(values[codes], numbers)


@settings(max_examples=200)
@given(st.lists(TEXT), st.lists(TEXT))
def test_strings_are_numbered_in_the_order_that_python_sorts_them(first, second):
    arrays = [pa.array(["padding", *texts], pa.large_string())[1:] for texts in (first, second)]
    values, codes = distinct_ids(*arrays)
    assert values.to_pylist() == sorted({*first, *second})
    assert values.take(codes).to_pylist() == first + second


def test_strings_that_share_a_hash_stay_apart(monkeypatch):
    real = ids.quick_hash
    monkeypatch.setattr(ids, "quick_hash", lambda strings, seed: real(strings, seed) * bool(seed))
    values, codes = distinct_ids(pa.array(["b", "a", "b"], pa.large_string()))
    assert (values.to_pylist(), codes.tolist()) == (["a", "b"], [1, 0, 1])


def test_find_tells_apart_ids_that_a_float_would_not():
    known = pa.array([2**53, 2**53 + 1])
    assert find(known, pa.array([2**53 + 1, 2**53 + 2, 2**53])).tolist() == [1, -1, 0]


def test_find_looks_for_a_few_among_many():
    assert find(pa.array(range(0, 200, 2)), pa.array([198, 7, None, 4, 4])).tolist() == [
        99,
        -1,
        -1,
        2,
        2,
    ]


def test_a_cut_is_the_first_id_of_its_range():
    assert range_of(pa.array([9, 1, 5, 4, 7]), [5, 8]).tolist() == [2, 0, 1, 0, 1]
