"""Making another edge column the weights. The partitions stay as they are."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.adjacency import Adjacency
from bsp_dask.graph.build.columns import EDGE_ROLES, as_weights
from bsp_dask.graph.inputs import further_names
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.kernels.columns import from_arrow, to_arrow
from bsp_dask.runtime import each, persist


def with_weight(graph: Partitioned, name: str) -> Partitioned:
    """The old weights become an ordinary column, under the name that they had in the input."""
    schema, notes = graph.edge_schema, graph.notes
    others = [field for field in schema if field.name not in ("weight", name)]
    weighted, old_name = "weight" in schema.names, notes.weight_name
    if weighted and (name == "weight" or (name == old_name and name not in schema.names)):
        return graph
    if name not in schema.names:
        notes.refuse_left_out(name)
        raise Error(
            f"The edges have no column {name!r}; theirs are {schema.names}. read_graph keeps "
            "further columns only if columns= names them."
        )
    old = None
    if weighted:
        (free,) = further_names([old_name], [*EDGE_ROLES, *(field.name for field in others)])
        old_type = pa.float32() if notes.float32_weights else pa.float64()
        old = pa.field(free, old_type, nullable=False)
    edges = persist(each("weights", _with_weight, graph.edges, name, old))
    fields = [pa.field("weight", pa.float64(), nullable=False), *others, *([old] if old else [])]
    float32 = schema.field(name).type == pa.float32()
    notes = replace(notes, float32_weights=float32, weight_name=name)
    return replace(graph.with_edges(edges, pa.schema(fields), ()), notes=notes)


def _with_weight(edges: Adjacency, name: str, old: pa.Field | None) -> Adjacency:
    columns = dict(edges.columns)
    weights = from_arrow(as_weights(pa.chunked_array([to_arrow(columns.pop(name))]), name))
    if old:
        columns[old.name] = np.asarray(columns.pop("weight"), old.type.to_pandas_dtype())
    return replace(edges, columns={}).with_columns({"weight": weights, **columns})
