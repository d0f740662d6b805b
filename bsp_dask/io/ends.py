"""What the name of a column says about the end of an edge that it holds."""

import re
from collections.abc import Sequence
from itertools import product

# These pairs come before all others, in any letter case.
ENDS = [("src", "dst"), ("source", "target"), ("source", "destination"), ("from", "to")]

# Words for the source and for the target. A weak one counts only beside a word for the other end.
_STRONG = ("src|source|from", "dst|target|to|destination|dest|tgt|trg")
_WEAK = (
    "origin|orig|start|sender|caller|payer|citing|follower",
    "end|receiver|recipient|callee|payee|cited|followee",
)
_SIDES = tuple(map("|".join, zip(_STRONG, _WEAK)))
_VERTEX = "(?:node|vertex)?(?:[nv]?id|idx|index|key)?"
_NEO4J = re.compile(r"(?i).*:((?:START|END)_ID)\s*(?:\((.*?)\))?(?:\{.*\})?")


def side(name: str) -> int | None:
    """0 if a word of the name marks the source, as in `from_account`, and 1 for the target."""
    words = _words(name)
    marked = [n for n in (0, 1) if any(re.fullmatch(f"({_SIDES[n]}){_VERTEX}", w) for w in words)]
    return marked[0] if len(marked) == 1 else None


def pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs of names that are a source and a target, whatever other columns there are."""
    # Bare `start` and `end` are more often times.
    plain = {name: name.strip().lower() for name in names if len(name) < 50}
    names = [name for name in plain if plain[name] not in ("start", "end")]
    sources, targets = ([name for name in names if _is_only(marks, name)] for marks in _SIDES)
    found = list(product(sources, targets))
    return [(a, b) for a, b in found if (plain[a], plain[b]) in ENDS] or found


def in_order(first: str, second: str) -> tuple[str, str]:
    """A table's only two columns, with the source first."""
    backwards: dict[tuple[int | None, int | None], bool] = {
        (1, 0): True,
        (1, None): _is_only(_STRONG[1], first),
        (None, 0): _is_only(_STRONG[0], second),
    }
    return (second, first) if backwards.get((side(first), side(second))) else (first, second)


def id_space(name: str) -> str | None:
    """The id space of a Neo4j column such as `:START_ID(Author)`. Other columns have none."""
    found = _NEO4J.fullmatch(name.strip())
    return found and (found[2] or "global")


def vertex_space(name: str) -> str | None:
    """The id space of a Neo4j vertex file's column such as `authorId:ID(Author)`."""
    found = re.fullmatch(r".*:ID\s*(?:\((.*?)\))?(?:\{.*\})?", name.strip())
    return found and (found[1] or "global")


def _is_only(marks: str, name: str) -> bool:
    """Whether the name says no more than which end it is: `to_node`, but not `valid_to`."""
    either_order = f"({marks}){_VERTEX}|(node|vertex|id|nodeid)({marks})"
    return re.fullmatch(either_order, "".join(_words(name))) is not None


def _words(name: str) -> list[str]:
    if found := _NEO4J.fullmatch(name.strip()):
        name = found[1]
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][a-z]*|\d+", name)]
