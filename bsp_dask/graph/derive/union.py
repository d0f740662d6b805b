"""One graph with the vertices and edges of several."""

from collections.abc import Sequence

import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.build.shuffle import build
from bsp_dask.graph.build.typed_ids import PARTS, common_local_type, with_part_columns
from bsp_dask.graph.merging import Duplicates
from bsp_dask.graph.notes import EdgeNotes
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import concatenate, each


def united(
    graphs: Sequence[Partitioned], duplicates: Duplicates | None, npartitions: int | None
) -> Partitioned:
    linked = [graph for graph in graphs if graph.num_edges] or graphs[:1]
    filled = [graph for graph in graphs if graph.layout.num_vertices] or graphs[:1]
    if len({graph.layout.directed for graph in graphs}) > 1:
        raise Error("Only some of the graphs are directed. Call to_undirected() on those first.")
    if len({"weight" in graph.edge_schema.names for graph in linked}) > 1:
        raise Error(
            "Only some of the graphs have weights. Load them all with weight=False, or give the "
            "others weights: duplicates='sum' counts the repeats of each edge."
        )
    if len(typed := {{*PARTS} <= {*graph.vertex_schema.names} for graph in filled}) > 1:
        raise Error("Only some of the graphs have typed ids. Load the others with types= too.")

    # A column that one graph had to leave out is unknown for its edges, and not null.
    left_out = tuple(dict.fromkeys(name for graph in linked for name in graph.notes.left_out))
    unstorable = tuple(dict.fromkeys(name for graph in graphs for name in graph.notes.unstorable))
    notes = EdgeNotes(all(graph.notes.float32_weights for graph in linked), left_out, unstorable)
    edges = [each("union", _without, graph.edge_tables(), left_out) for graph in linked]
    parts = PARTS if True in typed else ()
    vertices = [each("union", _without, graph.vertex_tables(), parts) for graph in filled]
    united = build(
        concatenate(*edges),
        concatenate(*vertices),
        directed=graphs[0].layout.directed,
        duplicates=duplicates,
        npartitions=npartitions,
        notes=notes,
        overlapping=True,
    )
    if not parts:
        return united
    local_types = {graph.vertex_schema.field("local_id").type for graph in filled}
    return with_part_columns(united, common_local_type(local_types))


def _without(table: pa.Table, names: Sequence[str]) -> pa.Table:
    return table.drop_columns([name for name in names if name in table.column_names])
