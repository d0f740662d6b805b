"""A graph from pieces that workers read for themselves."""

from collections.abc import Callable, Mapping, Sequence
from operator import call

import pyarrow as pa

from bsp_dask.graph.build.shuffle import build
from bsp_dask.graph.frames import Frame, vertex_tables_of
from bsp_dask.graph.graph import Graph
from bsp_dask.graph.merging import Duplicates
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import Each, Parts, each

Pieces = Sequence[Callable[[], pa.Table]]


def from_pieces(
    edges: Pieces,
    vertices: Pieces | Frame | None = None,
    *,
    directed: bool = True,
    duplicates: Duplicates | None = None,
    npartitions: int | None = None,
    names: Mapping[str, str] | None = None,
    description: str = "",
) -> Graph:
    """Each piece is one task. Edges have `src`, `dst` and maybe `weight`; vertices have `id`.

    `names` gives the user's names for those columns, for errors.
    """
    vertex_tables: Callable[[], Parts[pa.Table]] | None
    if isinstance(vertices, Frame):
        vertex_tables = vertex_tables_of(vertices)
    else:
        vertex_tables = None if vertices is None else _reading(vertices)
    edge_tables = _reading(edges)

    def recipe(count: int | None) -> Partitioned:
        return build(
            edge_tables(),
            vertex_tables() if vertex_tables else None,
            directed=directed,
            duplicates=duplicates,
            npartitions=count or npartitions,
            names=names,
        )

    return Graph._of(recipe, description)


def _reading(pieces: Pieces) -> Callable[[], Parts[pa.Table]]:
    return lambda: each("read", call, Each(pieces))
