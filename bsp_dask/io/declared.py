"""What a file says about its own graph."""

from dataclasses import dataclass, field

from bsp_dask.io.files import File


@dataclass(frozen=True)
class Declared:
    format: str = ""
    names: tuple[str, ...] = ()  # of the columns, where the format fixes them
    skip: int = 0  # lines above the edges, where the format fixes the columns
    directed: bool | None = None
    mirrored: bool = False  # as a directed graph, it has each listed edge both ways
    multiple: str = ""  # what repeated rows are, if each counts: "amounts" or "ratings"
    num_vertices: int | None = None  # numbered from 1
    num_rows: int | None = field(default=None, compare=False)  # each file of a folder has its own
    exact_count: bool = False  # or else publishers differ on counting an undirected edge twice
    vertices: File | None = None
    num_listed: int | None = None  # rows of that file
    tag: str = ""  # the first field of each edge
    rewrites: tuple[tuple[str, str], ...] = ()  # patterns and replacements that leave only edges
