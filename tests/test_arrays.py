import sys
from collections import namedtuple
from itertools import chain
from types import ModuleType
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core import event

import bsp_dask as bsp
from bsp_dask import arrays, scratch

LISTS = st.lists(st.lists(st.integers(-9, 9), max_size=4), max_size=6)


@given(LISTS)
def test_segments_agree_with_python_lists(lists):
    offsets, items = arrays.offsets_of([*map(len, lists)]), np.array([*chain(*lists)], int)
    owners = [i for i, one in enumerate(lists) for _ in one]
    assert arrays.owners(offsets).tolist() == owners
    assert arrays.pack(offsets, items).to_pylist() == lists
    positive = [[item for item in one if item > 0] for one in lists]
    assert arrays.pack(offsets, items, where=items > 0).to_pylist() == positive
    backwards = arrays.group_by(items[::-1], owners[::-1], len(lists))
    assert arrays.pack(*backwards).to_pylist() == [one[::-1] for one in lists]


def test_unpack_takes_slices_chunks_and_nulls():
    # The null list covers the item 2, as Arrow allows.
    lists = pa.ListArray.from_arrays(
        [0, 1, 2, 4], [1, 2, 3, 4], mask=pa.array([False, True, False])
    )
    for column, expected in [
        (lists, [[1], [], [3, 4]]),
        (lists[2:], [[3, 4]]),
        (pa.chunked_array([lists[2:], lists[:1]]), [[3, 4], [1]]),
    ]:
        assert arrays.pack(*arrays.unpack(column)).to_pylist() == expected


@pytest.mark.parametrize("make", [np.array, pa.array, pd.Series, list])
@pytest.mark.parametrize("values", [["a", "bb", "c"], [1.5, 2.5, 3.5], [True, False, False]])
def test_values_of_any_type_are_grouped_taken_and_hashed(make, values):
    a, b, c = values
    assert arrays.pack(*arrays.group_by(make(values), [1, 0, 1], 2)).to_pylist() == [[b], [a, c]]
    assert arrays.take(make(values), np.array([2, 0], np.uint32)).tolist() == [c, a]
    assert arrays.hash_values(make(values)).tolist() == arrays.hash_values(values).tolist()


@pytest.mark.parametrize("dtype", ["i1", ">i4", "i8", "u8"])
def test_distinct_is_numpys_unique_at_the_limits_of_a_type(dtype):
    limits = np.iinfo(dtype)
    keys = np.array([limits.max, 3, limits.min, 3], dtype)
    for found, expected in zip(
        arrays.distinct(keys[:1], [], keys[1:]), np.unique(keys, return_inverse=True)
    ):
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["i1", ">u4", "u8"])
def test_positions_may_have_any_integer_type(dtype):
    numbers = np.array([0, 9, 1, 9, 2], dtype)[::2]
    assert arrays.offsets_of(numbers).tolist() == [0, 0, 1, 3]
    assert arrays.owners(numbers).tolist() == [0, 1]
    assert arrays.take([5, 6, 7], numbers).tolist() == [5, 6, 7]
    assert arrays.group_by([5, 6, 7], numbers[::-1], 3)[1].tolist() == [7, 6, 5]


def test_a_scalar_seed_is_broadcast():
    hashes = arrays.hash_values([1, 2])
    assert (arrays.combine_hashes(hashes, -7) == arrays.combine_hashes(hashes, [-7, -7])).all()
    assert (arrays.combine_hashes(hashes, -7) != arrays.combine_hashes(hashes, 7)).all()


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (arrays.offsets_of, ([1, -1],), "lengths .* one is -1"),
        (arrays.offsets_of, ([1.5],), "integers"),
        (arrays.owners, ([],), "start at 0"),
        (arrays.owners, ([1, 2],), "start at 0"),
        (arrays.owners, ([0, 9, 2],), "never decrease"),
        (arrays.owners, ([0, 2**32],), r"below 2\*\*32"),
        (arrays.owners, (np.array([0, 2**63], "u8"),), "offsets"),
        (arrays.group_by, ([1], [-1], 2), "groups .* one is -1"),
        (arrays.group_by, ([1], [2], 2), r"range\(2\), but one is 2"),
        (arrays.group_by, ([1], [2**32], 2), "groups"),
        (arrays.group_by, ([1], [0, 1], 2), "groups must have 1 values"),
        (arrays.group_by, ([], [], -1), "count"),
        (arrays.group_by, ([[1, 2]], [0], 1), "flat array"),
        (arrays.pack, ([0, 3], [1]), "items must have 3"),
        (arrays.pack, ([0, 5, 1], [1]), "never decrease"),
        (arrays.pack, ([0, 2], [1, 2], [True]), "where must have 2"),
        (arrays.pack, ([0, 2], [1, 2], [0, 1]), "booleans"),
        (arrays.unpack, (pa.array([1]),), "column of lists"),
        (arrays.distinct, ([0.5],), "integers"),
        (arrays.distinct, (pa.array([1, None]),), "without nulls"),
        (arrays.distinct, (np.ma.masked_equal([1, 2], 2),), "masked"),
        (arrays.distinct, ([-1], np.array([1], "u8")), "signed and uint64"),
        (arrays.take, ([1.0], np.array([1], "u4")), r"range\(1\)"),
        (arrays.take, ([], np.array([0], "u4")), r"range\(0\)"),
        (arrays.take, ([1.0], [-1]), "one is -1"),
        (arrays.hash_values, (np.array([1, "a"], object),), "one type"),
        (arrays.combine_hashes, ([1, 2], [1]), "second must have 2"),
        (arrays.combine_hashes, ([0.5], 1), "integers"),
    ],
)
def test_wrong_input_is_refused(function, arguments, message):
    with pytest.raises(bsp.ProgramError, match=message):
        function(*arguments)


def test_a_kernel_checks_its_indices_and_those_of_what_it_calls():
    item = arrays.inline(lambda values, at: values[at])
    read = arrays.kernel(lambda values, at=0: item(values, at))
    assert read(np.arange(5, 8), at=2) == 7
    with pytest.raises(IndexError):
        read(np.arange(3), 3)
    with pytest.raises(TypeError, match="too many"):
        read(np.arange(3), 1, 1)


def test_a_kernel_cannot_write_to_its_input():
    @arrays.kernel
    def clear(values):
        values[0] = 0

    with pytest.raises(bsp.ProgramError, match=r"clear.*start with 'out'"):
        clear(values=np.ones(1))


def test_arrays_in_tuples_compile_a_kernel_once():
    Pair = namedtuple("Pair", "values more")
    add = arrays.kernel(lambda pair: pair.values[1] + pair.more[0][1])
    plain = np.arange(4)
    assert add(Pair(plain, (plain,))) == 2
    with event.install_recorder("numba:compile") as compilations:
        assert add(Pair(plain[::2], (np.frombuffer(plain.tobytes(), int),))) == 3
    assert not compilations.buffer


CELL = """
import bsp_dask as bsp

@bsp.arrays.inline
def scaled(x):
    return x * {factor}

@bsp.arrays.kernel
def scale(values):
    return scaled(values)

class Scale(bsp.Program):
    state = dict(value=0)

    def master(self):
        yield bsp.Call(self.apply)

    @bsp.phase()
    def apply(self, v, _):
        v["value"] = scale(v.ids)
"""


def test_an_edited_cells_kernel_runs_on_workers_and_is_other_code(client, monkeypatch, tmp_path):
    graph = bsp.Graph(pd.DataFrame({"src": [1], "dst": [2]}), npartitions=2)
    notebook = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)

    def values(factor, **options):
        exec(CELL.format(factor=factor), vars(notebook))
        return bsp.run(graph, notebook.Scale(), **options).vertices.compute()["value"].tolist()

    assert values(2, checkpoint=tmp_path) == [2, 4]
    assert values(2, checkpoint=tmp_path, resume=True) == [2, 4]
    assert values(3) == [3, 6]
    with pytest.raises(bsp.SnapshotError, match="code"):
        values(3, checkpoint=tmp_path, resume=True)


@given(st.lists(st.integers(0, 2**22), max_size=8), st.integers(1, 6), st.none() | st.just(2))
def test_map_slices_covers_each_segment_once_and_in_order(lengths, threads, most):
    with patch.object(scratch, "current", lambda: scratch.Space(2**30, threads)):
        offsets = arrays.offsets_of(lengths)
        slices = arrays.map_slices(lambda some: lengths[some], offsets, threads=most)
    assert [*chain(*slices)] == lengths
    assert len(slices) == max(1, min(threads, most or threads, sum(lengths) // 2**20))
