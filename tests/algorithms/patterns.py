"""What the tests of `find` and `cycles` share."""

from contextlib import contextmanager

import dask
import pytest

from bsp_dask import scratch


@contextmanager
def little_memory(task_bytes):
    """Blocks of a few matches, lists fetched a few at a time, and no finishing in one task."""
    with pytest.MonkeyPatch.context() as patch, dask.config.set({"bsp.serial": False}):
        patch.setattr(scratch.Space, "task_bytes", task_bytes)
        yield


def in_order(algorithm):
    """The algorithm with its rows as sorted text, for `assert_resumes`."""

    def ordered(graph, **parameters):
        rows = algorithm(graph, **parameters).compute().astype(str)
        return dask.delayed(rows.sort_values([*rows.columns], ignore_index=True), traverse=False)

    return ordered
