"""GraphFrames' motif syntax. A pattern is parsed, never evaluated."""

import re
from dataclasses import dataclass
from itertools import pairwise

from bsp_dask.algorithms.common.parameters import Direction
from bsp_dask.errors import Error

MOST_PARTS = 60  # vertices, and terms: each vertex of a pattern has a bit in an int64


@dataclass(frozen=True)
class Term:
    """An edge of a pattern. Anonymous parts have names that start with `#`."""

    src: str
    edge: str
    dst: str
    negated: bool = False
    undirected: bool = False

    @property
    def ends(self) -> tuple[str, ...]:
        """The vertices that a match binds. The anonymous end of a negated edge is not one."""
        return tuple(
            end for end in dict.fromkeys((self.src, self.dst)) if is_named(end) or not self.negated
        )

    def opposite(self, end: str) -> str:
        return self.dst if end == self.src else self.src

    def direction_from(self, end: str) -> Direction:
        return "both" if self.undirected else "out" if end == self.src else "in"


@dataclass(frozen=True)
class Pattern:
    terms: tuple[Term, ...]
    vertices: tuple[str, ...]
    named: tuple[str, ...]  # vertices and edges, in the order of the result's columns

    @property
    def is_connected(self) -> bool:
        """Whether edges that are not negated join all its vertices."""
        hops = self.hops_from(self.vertices[0])
        return 1 + sum(map(len, hops)) == len(self.vertices)

    def hops_from(self, start: str) -> list[dict[str, Direction]]:
        """For each distance from `start`, its vertices and the direction that leads to each."""
        hops: list[dict[str, Direction]] = []
        reached = {start}
        while hop := {
            term.opposite(end): term.direction_from(end)
            for term in self.terms
            for end in term.ends
            if not term.negated and end in reached and term.opposite(end) not in reached
        }:
            hops.append(hop)
            reached.update(hop)
        return hops


def is_named(part: str) -> bool:
    return not part.startswith("#")


def parse(text: str) -> Pattern:
    if not isinstance(text, str):
        raise Error(f"A pattern is text such as '(a)-[e]->(b); (b)-[]->(c)', not {text!r}.")
    return _Parser(text).pattern()


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._start, self._end = text, 0, 0  # the bounds of the last token
        self._terms: list[Term] = []
        self._kinds: dict[str, str] = {}  # "vertex" or "edge", by name
        self._stops: set[str] = set()  # the vertices inside paths such as -[e*3]->

    def pattern(self) -> Pattern:
        while True:
            self._term()
            if self._take(r"[;\s]*\Z") is not None:
                break
            self._expect(";", "Expected ';'. A term has one edge, as in (a)-[]->(b); (b)-[]->(c).")
        vertices = tuple(name for name, kind in self._kinds.items() if kind == "vertex")
        return Pattern((*self._terms,), vertices, (*filter(is_named, self._kinds),))

    def _term(self) -> None:
        negated = self._take("!") is not None
        start = self._start
        left, at_left = self._vertex()
        tail = self._take(r"<?-")
        if tail is None:
            if negated:
                raise self._mistake("Only an edge can be negated, as in !(a)-[]->(b).", start)
            if not left and self._take(r"(?=;|\Z)") is not None:
                raise self._mistake("A vertex that stands alone needs a name.", start)
            self._declare(left or "#", "vertex", start)
            return
        self._expect(r"\[", "Expected '['. An edge is written -[e]->, or -[]-> without a name.")
        edge, at_edge = self._take(r"\w*") or "", self._start
        hops, at_hops = self._take(r"\*[\d.\s]*"), self._start
        self._expect(r"\]", "Expected ']'. Conditions go in where=, as in where='e.weight > 1'.")
        arrow = tail + self._expect(r"->?", "Expected '->' or '-'.")
        right, at_right = self._vertex()

        if not (left or edge or right):
            raise self._mistake("A term needs a name, for its edge or for a vertex.", start)
        if negated and edge:
            raise self._mistake("A negated edge is in no match, so it takes no name.", at_edge)
        if negated and arrow == "<-->":
            raise self._mistake("Negate each direction by itself, or both with !(a)-[]-(b).", start)
        left, right = left or f"#{start}", right or f"#{self._end}"
        src, dst = (right, left) if arrow == "<--" else (left, right)
        if hops is not None:
            edges = self._chain(src, edge, dst, self._count(hops, arrow, negated, at_hops))
        elif arrow == "<-->":
            edges = [(src, edge and f"{edge}1", dst), (dst, edge and f"{edge}2", src)]
        else:
            edges = [(src, edge, dst)]
        for src, edge, dst in edges:
            term = Term(src, edge or f"#edge {len(self._terms)}", dst, negated, arrow == "--")
            self._add(term, {left: at_left, right: at_right}, at_edge)

    def _vertex(self) -> tuple[str, int]:
        """Its name, and where it starts."""
        self._expect(r"\(", "Expected a vertex, such as (a) or ().")
        at, name = self._start, self._take(r"\w*") or ""
        self._expect(r"\)", "Expected ')'. A name has only letters, digits and underscores.")
        return name, at

    def _count(self, hops: str, arrow: str, negated: bool, at: int) -> int:
        if not (count := re.fullmatch(r"\*\s*(\d{1,9})\s*", hops)):
            raise self._mistake(
                "Paths of variable length are not supported. Run find for each length, or use "
                "bfs, shortest_paths or cycles.",
                at,
            )
        if negated or arrow not in ("-->", "<--") or not 0 < int(count[1]) < MOST_PARTS:
            raise self._mistake(
                f"A path has 1 to {MOST_PARTS - 1} edges and one direction, and is not negated.", at
            )
        return int(count[1])

    def _chain(self, src: str, edge: str, dst: str, hops: int) -> list[tuple[str, str, str]]:
        """The edges of `(src)-[edge*hops]->(dst)`, under the names that GraphFrames gives them."""
        stem = "_" + "".join(filter(is_named, (src, dst)))
        while self._stops.intersection(stops := [f"{stem}{i}" for i in range(1, hops)]):
            stem = f"_{stem}"  # a shared name would make two paths meet
        self._stops.update(stops)
        pairs = enumerate(pairwise([src, *stops, dst]), 1)
        return [(a, edge and f"_{edge}{i}", b) for i, (a, b) in pairs]

    def _add(self, term: Term, at_vertices: dict[str, int], at_edge: int) -> None:
        for part in (term.src, term.edge, term.dst):
            if part == term.edge:
                self._declare(part, "edge", at_edge)
            elif part in term.ends:
                self._declare(part, "vertex", at_vertices.get(part, at_edge))
        self._terms.append(term)

    def _declare(self, name: str, kind: str, at: int) -> None:
        if name in self._kinds and "edge" in (kind, self._kinds[name]):
            raise self._mistake(f"The name {name!r} is taken. Only vertices can share a name.", at)
        self._kinds[name] = kind
        if [*self._kinds.values()].count(kind) > MOST_PARTS:
            raise self._mistake(f"A pattern has at most {MOST_PARTS} vertices, and edges.", at)

    def _take(self, token: str) -> str | None:
        """The next token if it matches, after any spaces."""
        self._start = len(self._text) - len(self._text[self._end :].lstrip())
        if not (match := re.compile(token).match(self._text, self._start)):
            return None
        self._end = match.end()
        return match[0]

    def _expect(self, token: str, complaint: str) -> str:
        if (found := self._take(token)) is None:
            raise self._mistake(complaint, self._start)
        return found

    def _mistake(self, complaint: str, at: int) -> Error:
        before = self._text[:at].rpartition("\n")[2].expandtabs()
        line = before + self._text[at:].partition("\n")[0]
        return Error(
            f"The pattern has a mistake at character {at + 1}. {complaint}\n"
            f"    {line}\n    {' ' * len(before)}^"
        )
