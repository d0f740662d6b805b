"""The Pregel model. What is named here is all that programs and algorithms use."""

from bsp_dask.graph.layout import Id
from bsp_dask.pregel.checkpoint.snapshot import snapshots
from bsp_dask.pregel.checkpoint.starting_point import require_graph
from bsp_dask.pregel.compute.batch import Batch
from bsp_dask.pregel.compute.edges import Edges
from bsp_dask.pregel.compute.inbox import Groups
from bsp_dask.pregel.compute.vertex import Vertex
from bsp_dask.pregel.model.program import Ask, Call, Master, Program, Totals, VertexProgram, phase
from bsp_dask.pregel.model.reducers import Group, Max, Min, Reducer, Sum
from bsp_dask.pregel.model.types import Key, List, Vector
from bsp_dask.pregel.options import RunOptions, checks_options
from bsp_dask.pregel.result import Superstep
from bsp_dask.pregel.run import resume, run, steps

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
    "RunOptions",
    "Sum",
    "Superstep",
    "Totals",
    "Vector",
    "Vertex",
    "VertexProgram",
    "checks_options",
    "phase",
    "require_graph",
    "resume",
    "run",
    "snapshots",
    "steps",
]
