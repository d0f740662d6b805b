"""Large values, which a thread stores once however many of its rows hold them.

A key of a state or of an update, and a Send's argument or a key of it, is replaced by the hashes of
its pieces when it is large. The pieces go into an entry `shared-<number>`, which has no manifest of
its own. Each manifest lists the shared files that it needs, so `Store.retain` keeps them.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from bsp_dask.runtime.store import Manifest, SavedFile, Store
from bsp_dask.workflow.checkpoint.codec import ARGUMENT, INLINE, SHARED, Decoder, Part, encode
from bsp_dask.workflow.state.channels import SeededWrites, with_seed
from bsp_dask.workflow.state.classes import Classes
from bsp_dask.workflow.types import Send, Stage

FORMAT = 2  # format 1 had no shared values, and no classes of the program's
LARGE = 4096  # bytes
HEAD = 16  # these bytes hold a value's length, which changes as it grows, so they are in no piece
FILE_SIZE = 2**20  # a file is kept while any value in it is needed, so few share one

_COLUMNS = pa.schema({"key": pa.string(), "value": pa.large_binary()})


class Row(NamedTuple):
    key: str
    data: bytes
    hashes: set[str]  # of the pieces that it refers to


class Tables:
    """Writes and reads the rows of one thread, and knows where its large values are."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._files: dict[str, SavedFile] = {}
        self._unwritten: dict[str, bytes] = {}

    def value_row(self, key: str, value: Any) -> Row:
        name, splitter = f"state[{key!r}]", _Splitter()
        part = splitter.part(value, name, SHARED)
        inline = isinstance(part, Part) and part.code == INLINE
        return self._row(key, part.data if inline else encode(part, name), splitter.large)

    def journal_row(self, key: str, value: Any, name: str) -> Row:
        splitter = _Splitter()
        return self._row(key, encode(splitter.split(value, name), name), splitter.large)

    def write(self, entry: str, content: dict[str, Any], **tables: list[Row]) -> Manifest:
        """Commit an entry. A row that was made before it and is not in it cannot be written."""
        self.store.check_claim()  # a run that outlives its thread's deletion must leave no file
        hashes = set().union(*(row.hashes for rows in tables.values() for row in rows))
        new = {h: data for h, data in self._unwritten.items() if h in hashes}
        home = "shared-" + entry.partition("-")[2]
        for number, group in enumerate(_groups(new)):
            file = self.store.write(home, "values", number, _table(group.items()))
            self._files |= dict.fromkeys(group, file)
        needed = {self._files[h]["path"]: self._files[h] for h in hashes}
        files = {"shared": [needed[path] for path in sorted(needed)]}
        for name, rows in tables.items():
            files[name] = [self.store.write(entry, name, 0, _table(row[:2] for row in rows))]
        self.store.commit(manifest := Manifest(entry, files, content, FORMAT))
        self._unwritten = {}
        return manifest

    def read(
        self, manifest: Manifest, classes: Classes, *names: str
    ) -> list[list[tuple[str, Any]]]:
        """The keys and values of each of these tables."""
        large: dict[str, bytes] = {}
        for file in manifest.files.get("shared", ()):
            large |= (rows := dict(self._pairs(file)))
            self._files |= dict.fromkeys(rows, file)
        decode = Decoder(classes, large).decode
        tables = [self._pairs(manifest.files[name][0]) for name in names]
        return [[(key, decode(data)) for key, data in pairs] for pairs in tables]

    def _row(self, key: str, data: bytes, large: dict[str, bytes]) -> Row:
        self._unwritten |= {h: value for h, value in large.items() if h not in self._files}
        return Row(key, data, set(large))

    def _pairs(self, file: SavedFile) -> list[tuple[str, bytes]]:
        return list(zip(*self.store.read(file).to_pydict().values()))


class _Splitter:
    """Takes the large values out of one row."""

    def __init__(self) -> None:
        self.large: dict[str, bytes] = {}
        self._parts: dict[tuple[int, int], Part] = {}  # many Sends may carry one object

    def split(self, value: Any, name: str) -> Any:
        kind = type(value)
        if kind in (list, tuple):
            return kind([self.split(item, name) for item in value])
        if kind is SeededWrites:
            return with_seed(self._entries(value, name, SHARED), value.seed)
        if kind is Stage:
            values = self._entries(value.values, name, SHARED)
            return replace(value, values=values, targets=self.split(value.targets, name))
        if kind is Send:
            share = self._entries if type(value.arg) is dict else self.part
            return replace(value, arg=share(value.arg, name, ARGUMENT))
        return value

    def part(self, value: Any, name: str, code: int) -> Any:
        kind = type(value)
        if value is None or kind in (int, float, bool) or (kind is str and len(value) < 256):
            return value
        if (key := (id(value), code)) not in self._parts:
            data = encode(value, name)
            if len(data) < LARGE:
                self._parts[key] = Part(INLINE, data)
            else:
                pieces = [(hashlib.sha256(piece).hexdigest(), piece) for piece in _pieces(data)]
                self.large.update(pieces)
                self._parts[key] = Part(code, encode([data[:HEAD], *(h for h, _ in pieces)], name))
        return self._parts[key]

    def _entries(self, values: Any, name: str, code: int) -> dict[Any, Any]:
        return {key: self.part(item, f"{name}[{key!r}]", code) for key, item in values.items()}


def _pieces(data: bytes) -> Iterator[bytes]:
    """Cut at falling powers of two, so a list or text that grows keeps most of its few pieces."""
    start = HEAD
    while left := len(data) - start:
        size = left if left < LARGE else 1 << (left.bit_length() - 1)
        yield data[start : start + size]
        start += size


def _groups(values: dict[str, bytes]) -> list[dict[str, bytes]]:
    groups: list[dict[str, bytes]] = []
    room = 0
    for digest, data in values.items():
        if len(data) > room:
            groups.append({})
            room = FILE_SIZE
        groups[-1][digest] = data
        room -= len(data)
    return groups


def _table(pairs: Iterable[tuple[Any, ...]]) -> pa.Table:
    return pa.table([*map(list, zip(*pairs))] or [[], []], schema=_COLUMNS)
