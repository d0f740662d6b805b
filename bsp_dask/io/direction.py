"""A direction that each row declares, as in the column Type of Gephi's tables."""

from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import is_text
from bsp_dask.io.guess import Guess, WrongGuess

DIRECTION = "(direction)"  # our name for that column, until it is checked and dropped

# The names of such columns, with their words for a directed and an undirected edge.
WORDS = {"type": ("directed", "undirected"), "directed": ("true", "false")}


def _count_undirected(edges: pa.Table) -> int:
    """A row that says nothing is directed, as in Gephi."""
    if DIRECTION not in edges.column_names:
        return 0
    column = edges[DIRECTION]
    if not (is_text(column.type) or pa.types.is_boolean(column.type)):
        return 0
    words = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.large_string())))
    undirected = pa.array([word for _, word in WORDS.values()], pa.large_string())
    return pc.sum(pc.is_in(words, undirected), min_count=0).as_py()


def check_direction(piece: Callable[[], pa.Table], guess: Guess) -> pa.Table:
    """Read a piece, check that its rows have the guessed direction, and drop that column."""
    edges = piece()
    undirected = _count_undirected(edges)
    if guess.directed and undirected:
        raise WrongGuess(replace(guess, directed=False))
    if not guess.directed and undirected < len(edges):
        raise Error(
            "The column Type or Directed marks some edges as undirected but not all, and a graph "
            "has only one kind. Make all undirected with directed=False (--undirected), or keep "
            "one kind with a filter such as 'Type==Undirected'. For a directed graph of all, list "
            "each undirected edge both ways and mark it as directed. If the column is not about "
            "direction, pass directed=True (--directed)."
        )
    return edges.select([name for name in edges.column_names if name != DIRECTION])
