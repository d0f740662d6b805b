"""Parameters are compared by their text, so it must differ exactly when they do."""

import enum
import math
import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import networkx as nx
import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse, stats

import bsp_dask as bsp
from bsp_dask.pregel.checkpoint.identity.content import digest
from bsp_dask.pregel.checkpoint.identity.describe import describe
from tests.pregel.checkpoint.programs import Mixer


class Side(enum.Enum):
    LEFT, RIGHT = 1, 2


class Plain:
    def __init__(self, value):
        self.value = value


def above(limit):
    return lambda x: x > limit


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return "Slotted(...)"


def text(value, name="x"):
    return describe(name, value, Mixer())


def defined(source):
    exec(source, space := {"__name__": "notebook"})
    return space["f"]


def looped(value):
    parent = Plain(value)
    parent.child = Plain(parent)
    return parent


def viewed(graph):
    assert graph.edges  # a view, which it then caches
    return graph


def chain(last, **options):
    return bsp.Graph(pd.DataFrame({"src": [1, 2], "dst": [2, last]}), **options)


def lazy(last, npartitions=2):
    return dd.from_pandas(pd.DataFrame({"x": [1, 2, 3, last]}), npartitions=npartitions)


DAYS = pd.to_datetime(["2026-01-01", "2026-01-02"])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, np.float64(1)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({0, 8}, {8, 0}),
        ([1, 2], np.array([1, 2])),
        (Plain(1), Plain(1)),
        (above(1), above(1)),
        (Slotted(1), Slotted(1)),
        (looped(1), looped(1)),
        (np.arange(900.0).reshape(30, 30), np.asfortranarray(np.arange(900.0).reshape(30, 30))),
        (pa.chunked_array([[0, 1, None]])[1:], pa.chunked_array([[1], [None]], "int64")),
        (sparse.csr_array([[1, 2]]), sparse.csr_array(([2, 1], [1, 0], [0, 2]))),
        (nx.path_graph(3), viewed(nx.path_graph(3))),
        ({Side.LEFT: 1, Side.RIGHT: 2}, {Side.RIGHT: 2, Side.LEFT: 1}),
        (pd.DataFrame({"a": ["x"], "b": [[1]]}), pd.DataFrame({"a": ["x"]}).assign(b=[[1]])),
        (defined("def f(x): return x"), defined('\n# why\ndef f(x):\n "Doc."\n\n return x')),
        (defined("k, j = 1, 1\nf = lambda: k"), defined("k, j = 1, 2\nf = lambda: k")),
    ],
)
def test_equal_parameters_read_alike(one, other):
    assert text(one) == text(other)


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
        (sparse.eye_array(2), 5 * sparse.eye_array(2)),
        (sparse.csr_matrix([[1, 0]]), sparse.csr_matrix([[0, 1]])),
        (np.zeros((0, 2)), np.zeros((0, 3))),
        (np.array([100], "int8"), np.array([100])),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 2])),
        (np.array([(1, 2.0)], "i1,f8"), np.array([(1, 3.0)], "i1,f8")),
        (np.array([Slotted(1)]), np.array([Slotted(2)])),
        (np.datetime64(1, "ns"), 1),
        ([0.5] * 999, [0.5] * 998 + [0.25]),
        ([*np.arange(999)], [*np.arange(1, 1000)]),
        (set(range(999)), set(range(1, 1000))),
        (pd.Series([1], name="a"), pd.Series([1], name="b")),
        (pd.Series(DAYS), pd.Series(DAYS.tz_localize("UTC"))),
        (pd.Series(["a"], dtype="category"), pd.Series(["b"], dtype="category")),
        (pd.MultiIndex.from_tuples([(1, 2)]), pd.MultiIndex.from_tuples([(1, 3)])),
        (pd.period_range("2026", periods=2), pd.period_range("2027", periods=2)),
        (pa.table({"a": pa.array(["x"]).dictionary_encode()}), pa.table({"a": ["y"]})),
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
        (defaultdict(int), defaultdict(list)),
        (Slotted(1), Slotted(2)),
        (looped(1), looped(2)),
        (nx.path_graph(4), nx.star_graph(3)),
        (np.random.default_rng(1), np.random.default_rng(2)),
        (bsp.Min(a="int64", b="int64"), bsp.Min(b="int64", a="int64")),
        (stats.norm(0, 1), stats.norm(0, 2)),
        (np.sin, np.cos),
        (DAYS[0], DAYS[1]),
        (math.log, np.log),
        (lambda x: x + 1, lambda x: x * 10),
        (lambda x: x + 1, lambda x: x + 1.0),
        (lambda *, k=1: k, lambda *, k=2: k),
        (lambda x: [y + 1 for y in x], lambda x: [y + 2 for y in x]),
        (lambda x: sorted(x, reverse=True), lambda x: sorted(x, key=True)),
        (lru_cache(above(1)), lru_cache(above(2))),
        (numba.njit(above(1)), numba.njit(above(2))),
        (np.vectorize(above(1)), np.vectorize(above(2))),
        (defined("k = 1\nf = lambda: k"), defined("k = 2\nf = lambda: k")),
        (defined("f = lambda n: n and f(n - 1)"), defined("f = lambda n: n and f(n - 2)")),
        (defined("class f: k = 1"), defined("class f: k = 2")),
        (defined("class f:\n def g(s): 1/s")(), defined("class f:\n def g(s): 2/s")()),
    ],
)
def test_other_parameters_read_differently(one, other):
    assert text(one) != text(other)


def test_a_distribution_is_not_compared_by_numpys_global_generator():
    before = text(stats.norm(0, 1))
    stats.norm.rvs()
    assert text(stats.norm(0, 1)) == before


def declared(**options):
    return bsp.phase(**options)(lambda: None).phase


@pytest.mark.parametrize(
    ("declaration", "pinned"),
    [
        (bsp.Sum("int64"), "e6d15118"),
        (bsp.Sum("float64", sticky=True), "722e6e31"),
        (bsp.Min(cost="float64", via=bsp.Key), "bb6c3787"),
        (bsp.Max("string"), "754fbcb7"),
        (bsp.Group(bsp.List({"score": "float32"})), "669f5cb2"),
        (bsp.Reducer(max, 0), "3c216a03"),
        (bsp.Ask("root", at="root"), "7d8d7a68"),
        (bsp.Ask("size", along="out"), "c33351ed"),
        (declared(sends=bsp.Min(bsp.Key), local=True), "ee76fdbc"),
        (declared(aggregates={"n": bsp.Sum("int64")}), "9abba892"),
        (declared(asks=bsp.Ask("x", at="y")), "7b0161b7"),
        ([bsp.Program, bsp.VertexProgram, bsp.Call, bsp.phase, bsp], "72cbac86"),
    ],
)
def test_declarations_keep_the_hashes_that_finished_folders_hold(declaration, pinned):
    """If one changes, as by renaming an attribute, users' finished runs are refused. Keep them."""
    assert digest(declaration).startswith(pinned)


@pytest.mark.parametrize(
    "make",
    [
        chain,
        lazy,
        lambda last, npartitions=2: da.from_array(np.array([1, 2, 3, last]), 4 // npartitions),
        lambda last, npartitions=2: db.from_sequence([1, 2, 3, last], npartitions=npartitions),
    ],
)
def test_what_dask_holds_is_compared_by_content(make):
    assert text(make(3, npartitions=1)) == text(make(3, npartitions=2)) != text(make(4))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("password", "hunter2"),
        ("options", {"key": "ann", "secret": "hunter2"}),
        ("login", Plain("hunter2")),
        ("urls", ["db://ann:hunter2@host"]),
        ("url", "db://ann:hunter2/x@host"),
        ("url", "db://ann:x@y/hunter2@host"),
        ("urls", ["hunter2", *["db://host"] * 999]),
    ],
)
def test_credentials_are_not_spelled_out(name, value):
    assert "hunter2" not in text(value, name)


@pytest.mark.parametrize("kind", [np.array, np.ndarray.tolist])
def test_many_numbers_are_not_turned_into_text(monkeypatch, kind):
    monkeypatch.delattr("bsp_dask.pregel.checkpoint.identity.describe.Speller.text")
    assert text(kind(np.random.default_rng(0).random(10**6)))


@dataclass(frozen=True)
class Holder(bsp.Program):
    held: object = None

    def master(self):
        yield bsp.Call(self.wait, given=self.argument())
        yield bsp.Call(self.wait, given=None)

    def argument(self):
        return self.wait

    @bsp.phase()
    def wait(self, v, _, given):
        pass


class Passer(Holder):
    def argument(self):
        return threading.Lock()


@pytest.mark.parametrize(
    ("program", "culprit"),
    [
        (Holder(threading.Lock()), "parameter 'held'"),
        (Holder({"rows": (n for n in range(3))}), "parameter 'held'.*generator"),
        (Holder(above(threading.Lock())), "parameter 'held'"),
        (Passer(), "argument 'given' of wait"),
    ],
)
def test_what_cannot_be_compared_is_refused_only_with_a_checkpoint(tmp_path, program, culprit):
    graph = chain(3)
    assert bsp.resume(next(bsp.steps(graph, program)), program).number == 1
    with pytest.raises(bsp.SnapshotError, match=culprit):
        bsp.run(graph, program, checkpoint=tmp_path)


def test_a_lazy_argument_is_computed_again_only_when_it_has_changed(tmp_path):
    reads = tmp_path / "reads"

    def note(block):
        with reads.open("a") as file:
            file.write("x")
        return block

    class Lazy(Holder):
        def master(self):
            given = da.zeros(2).map_blocks(note, meta=np.zeros(0))
            for number in range(6):
                if number == 3:
                    given[0] = 1
                yield bsp.Call(self.wait, given=given)

    logged = [row.arguments for row in bsp.run(chain(3), Lazy())._rows]
    assert reads.read_text() == "xx"
    assert logged == [f"given={text(da.array([x, 0.0]))}" for x in (0, 0, 0, 1, 1, 1)]
