"""A graph from pieces that workers read for themselves."""

from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.build.chunks import Abort
from bsp_dask.graph.build.shuffle import build
from bsp_dask.graph.graph import Graph
from bsp_dask.graph.inputs import Frame, vertex_tables_of
from bsp_dask.graph.merging import Duplicates
from bsp_dask.graph.partitioned import Partitioned
from bsp_dask.runtime import Each, each, recovering

Piece = Callable[[], pa.Table | Abort]


def from_pieces(
    edges: Sequence[Piece],
    vertices: Sequence[Piece] | Frame | None = None,
    *,
    directed: bool,
    duplicates: Duplicates | None,
    npartitions: int | None,
    names: Mapping[str, str],
    description: str,
) -> Graph | Abort:
    """Each piece is one task. Edges have `src`, `dst` and maybe `weight`; vertices have `id`.

    `names` gives the user's names for those columns, for errors.
    """
    frame_tables = vertex_tables_of(vertices) if isinstance(vertices, Frame) else None

    def attempt(count: int | None) -> Partitioned | Abort:
        listed = each("read", _read, Each(vertices)) if isinstance(vertices, Sequence) else None
        built = build(
            each("read", _read, Each(edges)),
            frame_tables() if frame_tables else listed,
            directed=directed,
            duplicates=duplicates,
            npartitions=count or npartitions,
            names=names,
        )
        if isinstance(built, Abort) and isinstance(built.reason, Error):
            raise built.reason
        return built

    def recipe(count: int | None) -> Partitioned:
        built = first.pop() if first else attempt(count)
        if isinstance(built, Abort):
            raise Error("Its rows no longer fit the types, quoting or direction of the first read.")
        return built

    # The recipe's first call takes this build, and keeps no reference that would pin its memory.
    first = [recovering(lambda: attempt(None))]
    return first[0] if isinstance(first[0], Abort) else Graph._of(recipe, description)


def _read(piece: Piece) -> pa.Table | Abort:
    """An error is returned too, since an earlier piece's abort may remove its cause."""
    try:
        return piece()
    except Error as error:
        return Abort(error)
