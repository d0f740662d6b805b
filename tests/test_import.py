"""The package loads its names on first use. Only a new process shows what an import does."""

import pickle
import subprocess
import sys

import pytest

import bsp_dask as bsp

FIRST_USES = """
import sys
import bsp_dask as bsp
import networkx
assert issubclass(bsp.errors.NotConverged, bsp.errors.Error)
assert not hasattr(bsp, "__wrapped__")
assert not {"dask", "numba", "pandas"} & sys.modules.keys()

from typing import TypedDict
from bsp_dask.workflow import START, StateGraph
flow = StateGraph(TypedDict("State", {"x": int}))
flow.add_node("double", lambda state: {"x": 2 * state["x"]})
flow.add_edge(START, "double")
assert flow.compile().invoke({"x": 1}, report=sys.argv[1]) == {"x": 2}

# A worker must have imported everything before its threads run a user's code.
import pickle
from bsp_dask.runtime.shipping import Shipped
assert "bsp_dask.api" not in sys.modules
pickle.loads(pickle.dumps(Shipped(1)))
assert "bsp_dask.api" in sys.modules

assert {"Graph", "pagerank", "Program"} <= set(dir(bsp))
"""


def test_an_import_loads_only_what_is_used(tmp_path):
    subprocess.run([sys.executable, "-c", FIRST_USES, tmp_path / "run.html"], check=True)
    assert "double" in (tmp_path / "run.html").read_text("utf-8")


def test_a_star_import_gives_every_public_name():
    names = {}
    exec("from bsp_dask import *", names)
    assert names.keys() >= {*bsp.algorithms.__all__, *bsp.pregel.__all__}
    assert names.keys() >= {"Error", "Graph", "arrays", "read_graph", "report", "testing", "write"}
    assert not names.keys() & {"io", "graph", "import_module"}
    assert pickle.loads(pickle.dumps(names["pagerank"])) is bsp.algorithms.pagerank


@pytest.mark.parametrize("name", ["page_rank", "_private", "no.such"])
def test_an_unknown_name_is_an_attribute_error(name):
    with pytest.raises(AttributeError, match=name):
        getattr(bsp, name)
