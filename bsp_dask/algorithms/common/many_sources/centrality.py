"""Centralities that are sums over sources: over all vertices, or over a sample of them."""

import logging
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bsp_dask import arrays
from bsp_dask.algorithms.common.many_sources.lists import as_matrix
from bsp_dask.algorithms.common.many_sources.program import RESOURCES, SUMS, ManySources
from bsp_dask.algorithms.common.many_sources.rounds import spread
from bsp_dask.algorithms.common.many_sources.searches import Adjacency, add_hops, search
from bsp_dask.algorithms.common.parameters import check_count
from bsp_dask.errors import Error
from bsp_dask.pregel import Batch, Call, Master, phase

log = logging.getLogger("bsp_dask")

LONG_SECONDS = 3600  # an exact run that will take longer says so

Sums = dict[str, np.ndarray]


def sample(vertices: int, count: int, seed: int) -> np.ndarray:
    """Distinct keys, drawn uniformly. A larger count adds to those of a smaller one."""
    keys, draws = np.empty(0), count
    while len(keys) < count:
        draws *= 2
        keys = pd.unique(arrays.combine_hashes(np.arange(draws), seed) % np.uint64(vertices))
    return keys[:count].astype(np.int64)


@dataclass(frozen=True)
class Centrality(ManySources):
    """Each source adds to the other vertices' `total`. `score` then fills the column `name`."""

    samples: int | None
    seed: int

    name: ClassVar[str]
    state = ManySources.state | {"total": 0.0, "reached": 0.0}

    def __post_init__(self) -> None:
        if self.samples is not None:
            check_count("samples", self.samples, least=2)  # each vertex needs one besides itself
        if not isinstance(self.seed, Integral):
            raise Error(f"seed must be an integer, not {self.seed!r}.")

    def score(self, v: Batch, sources: np.ndarray) -> np.ndarray:
        """The result, given each vertex's number of sources other than itself."""
        raise NotImplementedError

    def count(self, vertices: int) -> int:
        return min(vertices, int(self.samples or vertices))

    def keys(self, vertices: int, start: int, stop: int) -> np.ndarray:
        if self.count(vertices) == vertices:
            return spread(vertices, start, stop)
        return sample(vertices, stop, self.seed)[start:]

    def warn_if_long(self, vertices: int, seconds: float) -> bool:
        if self.count(vertices) < vertices or vertices * seconds <= LONG_SECONDS:
            return False
        # A resumed run replays this, so it must not say how much time is left.
        hours = int(float(f"{vertices * seconds / 3600:.1g}"))
        log.warning(
            f"Exact {self.name} searches from each of the {vertices:,} vertices, which takes "
            f"roughly {hours:,} {'hour' if hours == 1 else 'hours'} in all. To estimate it from "
            "fewer, pass samples=256 (--samples 256)."
        )
        return True

    def master(self) -> Master:
        yield from super().master()
        yield Call(self.finish)

    def keep(self, v: Batch, results: list[Sums]) -> None:
        sums = {name: np.sum([each[name] for each in results], axis=0) for name in SUMS.fields}
        keys = np.flatnonzero(sums["total"] + sums["reached"])
        v.send({name: column[keys] for name, column in sums.items()}, keys=keys)

    @phase(aggregates=RESOURCES)
    def end_round(self, v: Batch, sums: Sums | None) -> None:
        for name, column in (sums or {}).items():
            v[name] = v[name] + column
        super().end_round(v, sums)

    @phase()
    def finish(self, v: Batch, _: Any) -> None:
        count = self.count(v.num_vertices)
        is_source = count == v.num_vertices or np.isin(v.keys, self.keys(v.num_vertices, 0, count))
        with np.errstate(all="ignore"):  # closeness divides by every total, and drops those of 0
            v[self.name] = self.score(v, count - np.broadcast_to(is_source, len(v)))


@dataclass(frozen=True)
class DistanceSums(Centrality):
    """Each source that reaches another vertex adds a term to its `total`, and 1 to `reached`."""

    def term(self, distances: np.ndarray) -> np.ndarray:
        """What a source at each distance adds. That is 0 at the distance 0."""
        raise NotImplementedError

    def group(self, weighted: bool) -> int:
        return 1 if weighted else 64

    def search(self, graph: Adjacency, sources: np.ndarray) -> tuple[Sums, int]:
        total, reached, steps = np.zeros(graph.size), np.zeros(graph.size), 0
        if len(graph.weights):
            for found in search(graph, sources):
                np.add.at(total, found.vertices, self.term(found.distances))
                np.add.at(reached, found.vertices, 1.0)
                steps += found.steps
            reached[sources] -= 1
        else:
            terms = self.term(np.arange(graph.size, dtype=float))
            steps = add_hops(graph.offsets, graph.ends, sources, terms, total, reached)
        return {"total": total, "reached": reached}, steps

    def keep_round(self, start: int, stop: int) -> Master:
        yield Call(self.add_terms, start=start, stop=stop)

    @phase(sends=SUMS)
    def add_terms(self, v: Batch, _: Any, start: int, stop: int) -> None:
        distance = as_matrix(v, "distance")
        counts = (distance < np.inf) & (v.keys[:, None] != self.keys(v.num_vertices, start, stop))
        total = self.term(np.where(counts, distance, 0)).sum(axis=1)
        v.send(total=total, reached=counts.sum(axis=1), keys=v.keys)
