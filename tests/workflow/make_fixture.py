"""Write the fixture of the current checkpoint format: python -m tests.workflow.make_fixture

Run it once, when a format is new. The fixture of a released format is never written again.
"""

import datetime as dt
import enum
import operator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bsp_dask.workflow import START, Command, ParquetSaver, Send, StateGraph, interrupt
from bsp_dask.workflow.checkpoint.sharing import FORMAT

THREAD = {"configurable": {"thread_id": "order 7"}}
PLAIN = {"due": dt.date(2026, 1, 2), "price": Decimal("1.10"), "tags": {("a", 1)}, "big": 2**70}
FRAME = pd.DataFrame({"name": ["x", None], "size": np.array([1, 2], "int8")})


class Size(enum.Enum):
    SMALL = 1


class Place(NamedTuple):
    shelf: int


@dataclass
class Item:
    size: Size
    place: Place


class Invoice(BaseModel):
    items: list[Item]
    terms: str


INVOICE = Invoice(items=[Item(Size.SMALL, Place(3))], terms="large " * 1000)  # since format 2


class Order(TypedDict):
    invoice: Invoice
    plain: Any
    frame: Any
    log: Annotated[list, operator.add]


class Review(TypedDict):
    draft: str
    log: Annotated[list, operator.add]


def build(folder, version):
    """It stops with finished Sends, a half-met join, and a subgraph that has one of two answers."""
    review = StateGraph(Review).add_node("write", lambda _: {"draft": f"draft {version}"})
    review.add_node("ask", lambda s: {"log": [s["draft"], interrupt("who?"), interrupt("pay?")]})
    review.add_edge(START, "write").add_edge("write", "ask")
    graph = StateGraph(Order).add_node("open", lambda _: None).add_node("review", review.compile())
    graph.add_node("pack", lambda item: {"log": [f"{item} {version}"]})
    graph.add_node("close", lambda _: {"log": [f"closed {version}"]})
    graph.add_edge(START, "open").add_edge("open", "review").add_edge(["open", "review"], "close")
    graph.add_conditional_edges("open", lambda _: [Send("pack", item) for item in "ab"])
    return graph.compile(ParquetSaver(folder))


def write():
    folder = Path(__file__).parent / f"format-{FORMAT}"
    folder.mkdir()
    app = build(folder, "then")
    app.invoke({"plain": PLAIN, "frame": FRAME, "invoice": INVOICE}, THREAD)
    app.invoke(Command(resume="ann"), THREAD)
    next(folder.glob("*/bsp-owner")).unlink()


if __name__ == "__main__":
    from tests.workflow import make_fixture  # so that the classes are stored under this name

    make_fixture.write()
