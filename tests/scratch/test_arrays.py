"""Arrays in scratch files: their values, their files' lifetime, and a disk that is full."""

import gc
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import bsp_dask as bsp
from bsp_dask import scratch

MEGABYTE = np.arange(2**17)


@pytest.fixture
def folder(tmp_path):
    """The parent of the scratch folder of a process that is short of memory."""
    before = scratch.current()
    scratch.use(scratch.Space(10**7, parent=str(tmp_path)))
    yield tmp_path
    scratch.use(before)


def files(folder):
    gc.collect()
    return [*folder.glob("bsp-scratch-*/*")]


@given(
    arrays.arrays(arrays.scalar_dtypes(), st.integers(0, 9)),
    st.lists(st.none() | st.lists(st.none() | st.text(), max_size=3), max_size=5),
    st.integers(0, 5),
    st.booleans(),
)
def test_arrays_of_any_type_keep_their_values(folder, numbers, lists, start, with_file):
    nested = pa.array(lists, pa.large_list(pa.large_string()))
    table = pa.table({"a": pa.chunked_array([nested, nested[start:]])})
    originals = [numbers, numbers[start:], nested[start:], table, MEGABYTE[: with_file << 17]]
    spilled = scratch.spill(originals)
    for at in (0, 1, 4):
        assert spilled[at].dtype.name == originals[at].dtype.name
        np.testing.assert_array_equal(spilled[at], originals[at])
    assert spilled[2].to_pylist() == lists[start:]
    assert spilled[3]["a"].to_pylist() == lists + lists[start:]


def test_a_table_is_in_a_file_even_if_some_of_it_has_no_bytes(folder):
    numbers = pa.chunked_array([MEGABYTE[:0], MEGABYTE])
    (table,) = scratch.spill([pa.table({"a": numbers, "b": pa.nulls(len(numbers))})])
    assert scratch.is_mapped(table)
    assert not scratch.is_mapped(table.append_column("c", numbers))
    assert not scratch.is_mapped(table.select(["b"]))


def test_a_file_lasts_as_long_as_any_view_of_it(folder):
    numbers, column = scratch.spill([MEGABYTE, pa.array(MEGABYTE + 1)])
    assert scratch.is_mapped(numbers[5:])
    assert not scratch.is_mapped(MEGABYTE)
    assert not numbers.flags.writeable
    view = column[7:].to_numpy()
    del numbers, column
    assert len(files(folder)) == 1
    assert view[0] == 8
    del view
    assert not files(folder)


def test_what_lies_in_a_file_is_not_written_again(folder):
    (first,) = scratch.spill([MEGABYTE])
    again = scratch.spill([first[1:], pa.array(first), MEGABYTE * 2, MEGABYTE[:0]])
    assert [file.stat().st_size for file in files(folder)] == [MEGABYTE.nbytes] * 2
    assert again[2][3] == 6


def test_a_small_slice_lets_go_of_its_parent(folder):
    (small,) = scratch.spill([MEGABYTE[:10]])
    assert small.tolist() == [*range(10)]
    assert not np.shares_memory(small, MEGABYTE)
    assert not files(folder)


def test_mapped_files_are_not_kept_open(folder):
    before = psutil.Process().num_fds()
    held = [scratch.spill([MEGABYTE]) for _ in range(20)]
    assert len(files(folder)) == len(held)
    assert psutil.Process().num_fds() < before + 5


def test_pages_that_were_read_or_written_leave_the_process_and_keep_their_values(folder):
    array = scratch.empty(2**23, np.int64)
    assert scratch.is_mapped(array)
    array[:] = 3

    def resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if str(folder) in m.path)

    deadline = time.monotonic() + 60
    while resident() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not resident()
    assert array.sum() == 3 * 2**23


SPILLING = """
import sys, numpy as np
from bsp_dask import scratch
scratch.use(scratch.Space(1, parent=sys.argv[1]))
held = scratch.spill([np.arange(10**5)])
print(flush=True)
sys.stdin.read()
"""


def test_the_next_run_removes_the_files_of_a_killed_one_and_no_others(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", SPILLING, tmp_path]
    with subprocess.Popen(command, **pipes) as killed, subprocess.Popen(command, **pipes) as alive:
        killed.stdout.readline(), alive.stdout.readline()
        killed.kill()
        killed.wait()
        assert len(files(tmp_path)) == 2
        before = scratch.current()
        scratch.use(scratch.Space(10**10, parent=str(tmp_path)))
        scratch.use(before)
        assert len(files(tmp_path)) == 1
    assert not os.listdir(tmp_path)


def test_a_write_that_the_disk_refuses_is_a_clear_error_and_leaves_no_file(folder):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**25, limits[1]))
    try:
        with pytest.raises(bsp.Error, match=f"{folder}: File too large.*DASK_TEMPORARY_DIRECTORY"):
            scratch.spill([np.zeros(2**23)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not files(folder)
