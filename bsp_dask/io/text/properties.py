"""The file of Java properties that describes a Graphalytics graph."""

import re

from bsp_dask.errors import Error
from bsp_dask.io.files import File
from bsp_dask.io.source import Declared

_ENTRY = re.compile(r"(?m)^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def graph_properties(edges: File) -> Declared | None:
    """What `NAME.properties` says about `NAME.e`, if it is there."""
    if not (file := edges.beside(".properties")):
        return None
    with file.open() as stream:
        text = "\n".join(stream.read().decode("utf-8-sig", "replace").splitlines())
    if "\0" in text:
        raise Error(f"{file} is not UTF-8 text. Save it in that encoding.")
    text = re.sub(r"(?m)^[ \t]*[#!].*|\\\n[ \t]*", "", text)  # comments, and continued lines
    entries = dict(_ENTRY.findall(text))
    prefix = _prefix(file, entries, edges.path.rpartition("/")[2])

    def checked(key: str, pattern: str) -> str | None:
        value = entries.get(prefix + key)
        if value is not None and not re.fullmatch(pattern, value.lower()):
            raise Error(f"{file} has {value[:40]!r} for {prefix + key}. Fetch or write it again.")
        return value

    vertices, rows = (checked(f"meta.{key}", "[0-9]{1,30}") for key in ("vertices", "edges"))
    names = re.findall(r"[^,\s]+", entries.get(prefix + "edge-properties.names", ""))
    weight = "weight" if "weight" in names else entries.get(prefix + "sssp.weight-property")
    return Declared(
        names=tuple("weight" if name == weight else name for name in names),  # after the ends
        directed=_BOOLEANS.get((checked("directed", "|".join(_BOOLEANS)) or "").lower()),
        num_rows=int(rows) if rows else None,
        num_listed=int(vertices) if vertices else None,
    )


def _prefix(file: File, entries: dict[str, str], name: str) -> str:
    """How this graph's keys begin, as `graph.NAME.`. A file may describe several graphs."""
    keys = (re.fullmatch(r"(.*\.|)(directed|meta\.edges)", key) for key in entries)
    prefixes = {key[1] for key in keys if key}
    if len(prefixes) > 1:
        own = f"graph.{name.removesuffix('e')}"
        prefixes = {p for p in prefixes if p == own or entries.get(p + "edge-file") == name}
        if len(prefixes) != 1:
            raise Error(f"{file} describes several graphs. Begin the keys of {name} with {own!r}.")
    return prefixes.pop() if prefixes else ""
