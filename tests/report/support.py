import time
from dataclasses import dataclass
from html.parser import HTMLParser

import pandas as pd

import bsp_dask as bsp


class Page(HTMLParser):
    """A page as a browser reads it: its tags and its pieces of text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html if isinstance(html, str) else html.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.texts.append(data.strip())

    def after(self, label, count=1):
        at = self.texts.index(label) + 1
        return self.texts[at] if count == 1 else self.texts[at : at + count]

    @property
    def state(self):
        return self.texts[0].rpartition(": ")[2]

    @property
    def reloads(self):
        return any(attrs.get("http-equiv") == "refresh" for _, attrs in self.tags)

    @property
    def paths(self):
        return [attrs["d"] for tag, attrs in self.tags if tag == "path"]


@dataclass(frozen=True)
class Count(bsp.Program):
    """Every vertex sends along its edges for `length` supersteps, and fails in superstep `fail`."""

    length: int = 3
    fail: int = -1

    @bsp.phase(sends=bsp.Sum("int64"), aggregates={"total": bsp.Sum("int64")})
    def count(self, v, _):
        if v.superstep == self.fail:
            raise ValueError("<img src=x> went wrong")
        v.aggregate(total=v.degree() * v.superstep)
        if v.superstep < self.length - 1:
            v.send_to_neighbors(1)
        else:
            v.vote_to_halt()


def star():
    """0 points to 1..5, and 1 to 2."""
    edges = pd.DataFrame({"src": [0, 0, 0, 0, 0, 1], "dst": [1, 2, 3, 4, 5, 2]})
    return bsp.Graph(edges, npartitions=2)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
