"""Parameters are compared by their text, so it must differ exactly when they do."""

import enum
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bsp_dask.pregel.describe import brief


class Side(enum.Enum):
    LEFT, RIGHT = 1, 2


class Plain:
    def __init__(self, value):
        self.value = value


def above(limit):
    return lambda x: x > limit


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, np.float64(1)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({0, 8}, {8, 0}),
        ([1, 2], np.array([1, 2])),
        (Plain(1), Plain(1)),
        (above(1), above(1)),
    ],
)
def test_equal_parameters_read_alike(one, other):
    assert brief(one) == brief(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, "1"),
        (0.1, np.nextafter(0.1, 1)),
        (2**53, 2**53 + 1),
        (np.arange(5000), np.arange(5000) + (np.arange(5000) == 2500)),
        (pd.Series([1], index=["a"]), pd.Series([1], index=["b"])),
        (Side.LEFT, Side.RIGHT),
        (Plain(1), Plain(2)),
        (above(1), above(2)),
        (above([1]), above([2])),
        (above(above(1)), above(above(2))),
        ({"a": 1}.get, {"a": 9}.get),
        (pa.array(range(99)), pa.array([*range(50), 0, *range(51, 99)])),
        (pd.array(range(999)), pd.array([*range(500), 0, *range(501, 999)])),
        (partial(max, 1), partial(max, 2)),
        ("https://host/data?day=1", "https://host/data?day=2"),
    ],
)
def test_other_parameters_read_differently(one, other):
    assert brief(one) != brief(other)
