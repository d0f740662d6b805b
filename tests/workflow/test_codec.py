import datetime as dt
import re
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from decimal import Decimal
from ipaddress import ip_address, ip_network
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bsp_dask.errors import SnapshotError
from bsp_dask.workflow.checkpoint.codec import Decoder, encode
from bsp_dask.workflow.state.classes import Classes

ATOMS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(),
    st.binary(),
    st.dates(),
    st.times(),
    st.datetimes(),
    st.timedeltas(),
)
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.sets(ATOMS, max_size=1)
        | st.dictionaries(ATOMS | st.tuples(ATOMS, ATOMS), inner)
    ),
    max_leaves=12,
)
PARIS = ZoneInfo("Europe/Paris")


def again(value):
    return Decoder(Classes(), {}).decode(encode(value, "it"))


@given(VALUES)
def test_nested_values_come_back_exactly(value):
    assert repr(again(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        [2**63, -(2**63), 10**30, -0.0, 1 + 2j, "\udc80", bytearray(b"a"), frozenset({(1, 2)})],
        [Decimal("1.10"), UUID(int=5), Path("a/b")],
        [Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1]), deque([1], 3)],
        [re.compile("a+", re.IGNORECASE), ip_address("::1"), ip_network("10.0.0.0/8")],
        dt.datetime(2021, 10, 31, 2, 30, tzinfo=PARIS, fold=1),
        [dt.UTC, dt.time(1, tzinfo=dt.timezone(dt.timedelta(hours=-3), "west"))],
        [np.float32(0.1), np.float64(1), np.str_("a"), np.bool_(True), np.datetime64("2020-01")],
        [pd.NA, pd.NaT, pd.Timedelta(1), pd.Timestamp(1), pd.Timestamp("2020-06-01", tz=PARIS)],
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.array([(1, "a")], dtype=[("n", "u8"), ("s", "U3")]),
        np.array([[(1, 2), None], [[3], "a"]], dtype=object),
    ],
    ids=lambda value: type(value).__name__,
)
def test_special_values_come_back_exactly(value):
    assert repr(again(value)) == repr(value)


MIXED = pd.DataFrame(
    {
        "float": [np.nan, 1.5],
        "nullable": pd.array([None, 2**63 - 1], "Int64"),
        "text": ["a", None],
        "objects": pd.Series(["a", "b"], dtype=object),
        "lists": [[1, 2], (3,)],
        "category": pd.Categorical([3, 1], [3, 2, 1], ordered=True),
        "zoned": pd.date_range("2020", periods=2, tz=PARIS),
        "arrow": pd.array([1, None], pd.ArrowDtype(pa.int8())),
        7: pd.period_range("2020", periods=2, freq="M"),
    }
)


@pytest.mark.parametrize(
    "frame",
    [
        MIXED,
        MIXED[:0],
        MIXED[[]],
        MIXED[["text", "text"]],
        MIXED.set_index(["text", "category"]),
        MIXED.set_index("category"),
        MIXED.set_axis(pd.date_range("2020", periods=2, name="day")),
        MIXED.set_axis([1, 1]),
        pd.DataFrame(),
    ],
)
def test_frames_and_series_come_back_exactly(frame):
    exact = {"check_exact": True, "check_index_type": True}
    pd.testing.assert_frame_equal(again(frame), frame, check_column_type=True, **exact)
    for _, column in frame.items():
        pd.testing.assert_series_equal(again(column), column, **exact)


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    "value",
    [
        object(),
        print,
        defaultdict(lambda: 1),
        type("Row", (dict,), {})(),
        dataclass(type("Failure", (Exception,), {}))(),
        np.ma.masked_array([1], [True]),
        np.array([object()]),
        pd.Series([object()]),
        pd.Series([0, 1], dtype="Sparse[int]"),
        LOOP,
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_is_refused_by_key(value):
    with pytest.raises(SnapshotError, match=r"Cannot save it\['key'\]"):
        encode({"fine": 1, "key": [value]}, "it")
