"""A workflow's nodes and edges, for drawing."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from bsp_dask.workflow.types import END, START
from bsp_dask.workflow.unsupported import Refusing, refuse_arguments, remedies


class Edge(NamedTuple):
    source: str
    target: str
    data: str | None = None  # the router's choice, if that is not the target's name
    conditional: bool = False


@dataclass
class Diagram(Refusing):
    nodes: list[str]
    edges: list[Edge]

    UNSUPPORTED = remedies({
        "draw_ascii draw_mermaid_png draw_png print_ascii":
            "Give the text of draw_mermaid() to a Mermaid renderer, such as a Markdown cell.",
        "add_edge add_node extend first_node last_node next_id reid remove_node to_json "
        "trim_first_node trim_last_node": "Use the lists `nodes` and `edges`.",
    })  # fmt: skip

    @classmethod
    def of(cls, nodes: Iterable[str], edges: Iterable[Edge]) -> "Diagram":
        """A node that no edge leaves leads to END."""
        nodes, distinct = [*nodes], dict.fromkeys(edges)
        sources = {edge.source for edge in distinct}
        last = [Edge(node, END) for node in nodes if node not in sources]
        return cls([START, *nodes, END], [*distinct, *last])

    def draw_mermaid(self, **others: Any) -> str:
        """A Mermaid flowchart, in which conditional edges are dotted."""
        refuse_arguments("draw_mermaid", others)
        # The number keeps ids distinct, and apart from Mermaid's keywords.
        ids = {n: f"n{i}_{re.sub('[^A-Za-z0-9]', '_', n)}" for i, n in enumerate(self.nodes)}
        lines = [f"{id}({_quoted(node)})" for node, id in ids.items()]
        for source, target, label, conditional in self.edges:
            arrow = ("-.->" if conditional else "-->") + (f"|{_quoted(label)}|" if label else "")
            lines.append(f"{ids[source]} {arrow} {ids[target]}")
        return "\n    ".join(["graph TD", *lines]) + "\n"


def conditional_edges(source: str, targets: Any) -> list[Edge]:
    """Edges to a list of names, or to the keys of a dict whose values label them."""
    labels = targets if isinstance(targets, dict) else dict.fromkeys(targets)
    return [Edge(source, target, label, True) for target, label in labels.items()]


def annotated_targets(function: Callable[..., Any]) -> list[str]:
    """The names in a return annotation such as `Literal["a"]` or `Command[Literal["a"]]`."""
    try:
        return [*_literals(get_type_hints(function).get("return"))]
    except (NameError, TypeError):  # its annotations name local classes, or it has none
        return []


def _literals(hint: Any) -> Iterator[str]:
    for argument in get_args(hint):
        yield from [argument] if get_origin(hint) is Literal else _literals(argument)


def _quoted(text: str) -> str:
    """Anything that Mermaid could read as syntax, Markdown or HTML becomes a character code."""
    return '"' + re.sub(r"[^\w ]|_", lambda c: f"#{ord(c[0])};", text) + '"'
