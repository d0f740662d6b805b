"""The Pregel model. What is named here is all that programs and algorithms use."""

from bsp_dask.graph.layout import Id
from bsp_dask.pregel.batch import Batch
from bsp_dask.pregel.edges import Edges
from bsp_dask.pregel.inbox import Groups
from bsp_dask.pregel.loop import resume, run, steps
from bsp_dask.pregel.program import Ask, Call, Master, Program, Totals, phase
from bsp_dask.pregel.reducers import Group, Max, Min, Reducer, Sum
from bsp_dask.pregel.snapshot import snapshots
from bsp_dask.pregel.step import Superstep
from bsp_dask.pregel.types import Key, List
from bsp_dask.pregel.vertex import Vertex, VertexProgram

__all__ = [
    "Ask",
    "Batch",
    "Call",
    "Edges",
    "Group",
    "Groups",
    "Id",
    "Key",
    "List",
    "Master",
    "Max",
    "Min",
    "Program",
    "Reducer",
    "Sum",
    "Superstep",
    "Totals",
    "Vertex",
    "VertexProgram",
    "phase",
    "resume",
    "run",
    "snapshots",
    "steps",
]
