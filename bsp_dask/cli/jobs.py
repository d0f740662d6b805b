"""The algorithms that `run` can run. Nothing imports one until its job starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from bsp_dask.cli.declarations import REQUIRED, Declaration, declared
from bsp_dask.cli.parameters import is_frame, is_table, sections_of

if TYPE_CHECKING:
    import dask.dataframe as dd

Keywords = Mapping[str, Any]

# The sections of `run --help`. An algorithm that is in none is listed under "Other".
QUESTIONS = {
    "Who matters?": "pagerank degrees eigenvector katz hits betweenness closeness harmonic",
    "Which records are the same entity?": "connected-components threshold-clusters "
    "best-link-clusters stable-labels label-changes cluster-metrics",
    "Which communities are there?": "leiden louvain label-propagation semi-clustering",
    "How far is it, and by which route?": "shortest-paths bfs distances",
    "Where is the graph dense, and where is it fragile?": "triangles clustering core-number "
    "bridges spanning-forest",
    "What depends on what?": "topological-levels strongly-connected-components",
    "Where does a pattern occur?": "find cycles",
    "What goes with what?": "similarity bipartite-matching",
    "What can a model learn from?": "neighbor-aggregate random-walks",
}

# What algorithms call an index, or a column of their rows, that may hold ids.
_ID_INDEXES = ("id", "component", "community")
_ID_COLUMNS = ("src", "dst", "source", "target")


@dataclass(frozen=True)
class Result:
    table: "dd.DataFrame"
    computed: list[str]  # the columns that did not come with the input
    ids: Sequence[str] = ()  # the index and columns that say which vertices a row is about
    aggregates: Keywords = field(default_factory=dict)


@dataclass(frozen=True)
class Algorithm:
    declaration: Declaration
    emits = False
    # --column and --where are for reading the edges.
    flag_names = MappingProxyType({"column": "vertex-column", "where": "match-where"})

    @property
    def definition(self) -> Callable[..., "dd.DataFrame"]:
        name = self.declaration.name
        return getattr(import_module(f"bsp_dask.algorithms.{name}"), name)

    @property
    def tables(self) -> list[str]:
        """The tables of labels that it takes in place of a graph."""
        hints, defaults = self.declaration.hints, self.declaration.defaults
        if "graph" in defaults:
            return []
        return [name for name in defaults if defaults[name] is REQUIRED and is_table(hints[name])]

    @property
    def skipped(self) -> int:
        """How many leading parameters get no flag."""
        return len(self.tables) or 1

    @property
    def gives_routes(self) -> bool:
        return "predecessor" in sections_of(self.declaration).get("Returns", "")

    def compute(self, inputs: list[Any], arguments: Keywords, options: Keywords) -> list[Result]:
        table = self.definition(*inputs, **arguments, **options)
        ids = [name for name in _ID_INDEXES if name == table.index.name]
        ids += [name for name in _ID_COLUMNS if name in table.columns]
        return [Result(table, [*table.columns], ids)]


def library() -> dict[str, Algorithm]:
    """Every algorithm, by its name on the command line."""
    return {name: job for name in _files() if (job := algorithm(name))}


def algorithm(name: str) -> Algorithm | None:
    """The function of that name, if it leads from a graph or labels to a frame."""
    if not (stem := _files().get(name.replace("_", "-"))):
        return None
    job = Algorithm(declared(f"bsp_dask.algorithms.{stem}", stem))
    takes_input = job.tables or "graph" in job.declaration.defaults
    return job if takes_input and is_frame(job.declaration.hints["return"]) else None


def _files() -> dict[str, str]:
    """Each function of `bsp_dask.algorithms` has a file of its own name."""
    stems = sorted(declared("bsp_dask.algorithms", "__all__"))
    return {stem.replace("_", "-"): stem for stem in stems}
