"""Refusing text in other formats, whose lines would split into fields and give wrong edges."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bsp_dask.errors import Error
from bsp_dask.io.files import File

_NETWORKX = "Read it with networkx.{}, and pass the graph to Graph.from_networkx"
_TABLE = "and save its edges as CSV or Parquet, one edge in each row"
_PARSE, _GEPHI = f"Parse it, {_TABLE}", f"Open it in Gephi, {_TABLE}"
COMMENTS = re.compile(r"(?:\s+|[#%].*|//.*|/\*(?s:.*?)\*/)*")

# Each format's name, how it begins below any comments, and the remedy.
_BEGINNINGS = [
    ("HTML", r"<(!doctype html|html|table)[\s>]", "If it is a download, check the address"),
    ("XML", r"<\?xml\s|<!doctype\s|<!--|<graph[\s>]", _PARSE),
    ("JSON", r'\{\s*"[^"]*"\s*:|\[\s*(\{\s*"|\[\s*["\d-])|\[[^],\n]*,[^]\n]*\] *\n', _PARSE),
    ("Python's notation", r"\[\s*\(|\([^(),\n]*,[^()\n]*\),? *\n|\{('[^']*'|\d+): ", _PARSE),
    (
        "DOT",
        r"""(strict\s+)?(di)?graph(\s+(\w+|".*"))?\s*\{(?!['}])""",
        _NETWORKX.format("nx_pydot.read_dot"),
    ),
    ("LEDA", r"LEDA\.GRAPH\s", _NETWORKX.format("read_leda")),
    ("graph6", r">>(graph|sparse)6<<", _NETWORKX.format("read_graph6 or read_sparse6")),
    ("UCINET DL", r"dl[\s,]+(n[rcm]?|format)\s*=|dl\s+n\s+\d+\s*\n\s*[a-z ]+[=:]", _GEPHI),
    ("GDF", r"nodedef>", _GEPHI),
    ("VNA", r"\*(node|tie) (data|properties)", _GEPHI),
    ("Tulip", r"\(tlp\s", _GEPHI),
    ("TGF", r"(\d+( [^\d\s].*)?\n)+#\n\d+ \d+", f"Convert it, {_TABLE}"),
    ("Turtle", r"@(prefix|base)\s.*<", _PARSE),
    ("Ligra's format", r"(Weighted)?AdjacencyGraph\s*\n", f"Convert it, {_TABLE}"),
]
# These begin with lines that look like comments.
_COMMENTED = [
    (
        "a NetworkX adjacency list",
        r"#.*\n# GMT .*\n#",
        _NETWORKX.format("read_adjlist or read_multiline_adjlist"),
    ),
    (
        "LGL",
        r"# \S+\n([^#\s]+( \S+)?\n)+# \S+\n",
        f"Read it with igraph, {_TABLE}. In a list of edges, comments may stand only at the top",
    ),
]


def refuse_other_formats(file: File, lines: Sequence[str]) -> None:
    text = "\n".join(lines)
    below = COMMENTS.match(text).end()  # type: ignore[union-attr]
    for start, formats in ((0, _COMMENTED), (below, _BEGINNINGS)):
        for name, pattern, remedy in formats:
            if re.compile(pattern, re.IGNORECASE).match(text, start):
                raise _refusal(file, name, remedy)
    if _is_metis([line.split() for line in lines[:1000] if not line.startswith("%")]):
        raise _refusal(file, "METIS, or another adjacency list", f"Convert it, {_TABLE}")


def refuse_matrix(file: File, table: Sequence[Sequence[str]], whole: bool) -> None:
    """`table` has the file's first rows, header included. `whole` says that no more follow."""
    width = len(table[-1]) if table else 0
    if width < 3 or len(table) < 2:
        return
    labels = [row[0] for row in table[1:]]
    names = list(table[0][1 - width :])  # R leaves out the corner
    labelled = len(labels) > 1 and labels == (names if whole else names[: len(labels)])
    square = len(table) == width if whole else len(table) < width
    numbered = list(table[0]) == list(map(str, range(width))) and len(labels) == width
    if (
        (labelled and (len(table[0]) < width or not table[0][0].isdecimal()))
        or (square and _is_adjacency(table))
        or (numbered and _is_adjacency(table[1:]))
    ):
        raise _refusal(
            file,
            "an adjacency matrix",
            "Save it with scipy.io.mmwrite as a sparse matrix. If its rows are edges after all, "
            "name the ends src and dst in a header",
        )


def _refusal(file: File, name: str, remedy: str) -> Error:
    return Error(f"{file} looks like {name}, not a table of edges. {remedy}.")


def _is_metis(rows: Sequence[Sequence[str]]) -> bool:
    """Whether line n + 1 lists the neighbours of vertex n, below the two counts."""
    if not rows or not all(re.fullmatch("[0-9]{1,18}", cell) for row in rows for cell in row):
        return False
    counts, *lists = rows
    if len({len(row) for row in rows if row}) > 2:
        return True
    arcs = {(str(n), cell) for n, row in enumerate(lists, 1) for cell in row}
    symmetric = len(arcs) > 2 and all((b, a) in arcs for a, b in arcs)
    return symmetric and len(counts) == 2 and len(arcs) == 2 * int(counts[1])


def _is_adjacency(table: Sequence[Sequence[str]]) -> bool:
    with suppress(ValueError):
        matrix = np.array(table, float)
        mostly_zero = len(matrix) > 4 and 2 * np.count_nonzero(matrix) < matrix.size
        return bool(mostly_zero or not matrix.diagonal().any() or np.isin(matrix, (0, 1)).all())
    return False
