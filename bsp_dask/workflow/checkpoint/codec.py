"""Values as MessagePack. None is pickled.

A value comes back with the same types or is refused. There are two exceptions: a subclass of `str`
becomes `str`, and the UTC offset of a time that Pydantic parsed becomes a `datetime.timezone`.
"""

import datetime as dt
import io
import ipaddress
import re
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack
import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import SnapshotError
from bsp_dask.workflow.state.channels import Overwrite, SeededWrites, with_seed
from bsp_dask.workflow.state.classes import Classes, family, take_apart
from bsp_dask.workflow.types import Interrupt, Send, Stage

# The codes of MessagePack extensions, and what each holds.
TYPED = 0  # the name of one of `_TYPES`, and its parts
INSTANCE = 1  # the name of one of the program's classes, and the attributes
INLINE = 2  # an encoded value
SHARED = 3  # the first bytes of a large value, and the hashes of the pieces that follow
ARGUMENT = 4  # the same in a Send. Tasks get copies, so their arguments may be one object.


@dataclass(frozen=True)
class Part:
    """An extension that is written as it is."""

    code: int
    data: bytes


def encode(value: Any, name: str) -> bytes:
    """`name` describes the value in the error, if it cannot be saved."""
    try:
        return _pack(value)
    except (TypeError, ValueError, RecursionError, pa.ArrowException) as error:
        keys = "".join(f"[{key!r}]" for key in reversed(getattr(error, "keys", [])[-4:]))
        raise SnapshotError(
            f"Cannot save {name}{keys}: {error}. Use built-in types, dates, enums, dataclasses, "
            "Pydantic models, NumPy arrays or pandas frames."
        ) from None


class Decoder:
    """`large` has the pieces of the large values that the data refers to, by hash."""

    def __init__(self, classes: Classes, large: Mapping[str, bytes]) -> None:
        self._classes, self._large = classes, large
        self._arguments: dict[bytes, Any] = {}

    def decode(self, data: bytes) -> Any:
        return msgpack.unpackb(
            data, ext_hook=self._rebuild, strict_map_key=False, unicode_errors="surrogatepass"
        )

    def _rebuild(self, code: int, data: bytes) -> Any:
        if code == ARGUMENT:
            if data not in self._arguments:
                self._arguments[data] = self._rebuild(SHARED, data)
            return self._arguments[data]
        value = self.decode(data)
        if code == SHARED:
            head, *hashes = value
            return self.decode(b"".join([head, *(self._large[digest] for digest in hashes)]))
        if code == TYPED:
            return _BUILDERS[value[0]](*value[1:])
        return self._classes.rebuild(*value) if code == INSTANCE else value


def _pack(value: Any) -> bytes:
    return msgpack.packb(_plain(value), unicode_errors="surrogatepass")


def _plain(value: Any) -> Any:
    kind: Any = type(value)
    if value is None or kind in (str, bytes, float, bool) or (kind is int and abs(value) < 2**63):
        return value
    if kind is list:
        return [_plain(item) for item in value]
    if kind is dict:
        return {_plain(key): _entry(key, item) for key, item in value.items()}
    if kind is Part:
        return msgpack.ExtType(value.code, value.data)
    # A subclass would come back as its base, but these libraries restore theirs, except arrays.
    library = kind.__module__.partition(".")[0] in ("numpy", "pandas", "pathlib")
    for base in kind.__mro__ if library and np.ndarray not in kind.__mro__ else [kind]:
        if base in _TYPES:
            return msgpack.ExtType(TYPED, _pack([_stored_name(base), *_TYPES[base][0](value)]))
    if family(kind):
        return msgpack.ExtType(INSTANCE, _pack(take_apart(value)))
    if kind.__name__ == "TzInfo" and kind.__module__.startswith("pydantic_core"):
        return _plain(dt.timezone(value.utcoffset(None)))
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"{kind.__name__} is not a type that checkpoints hold")


def _stored_name(kind: type) -> str:
    return "Frame" if kind is Stage else kind.__name__  # the format fixes these names


def _entry(key: Any, value: Any) -> Any:
    try:
        return _plain(value)
    except Exception as error:  # `encode` names the keys that lead to the refused value
        vars(error).setdefault("keys", []).append(key)
        raise


def _npy(array: Any) -> list[Any]:
    if array.dtype == object:
        return [list(array.flat), array.shape]
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return [file.getvalue()]


def _array(data: Any, shape: tuple[int, ...] | None = None) -> Any:
    if shape is None:
        return np.load(io.BytesIO(data), allow_pickle=False)
    return np.fromiter(data, object, len(data)).reshape(shape)


def _arrow(array: Any) -> list[bytes]:
    table = pa.Table.from_pandas(pd.DataFrame({"0": array}))
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write(table)
    if _extension(file.getvalue()).dtype != array.dtype:
        raise TypeError(f"a column of type {array.dtype} would come back as another")
    return [file.getvalue()]


def _extension(data: bytes) -> Any:
    return pa.ipc.open_stream(data).read_pandas()["0"].array


def _column(column: Any) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _index(data: Any, name: Any, frequency: str | None) -> pd.Index:
    index = pd.Index(data, dtype=data.dtype, name=name)
    return type(index)(index, freq=frequency) if frequency else index


def _frame(index: pd.Index, columns: pd.Index, *arrays: Any) -> pd.DataFrame:
    series = {n: pd.Series(array, dtype=array.dtype) for n, array in enumerate(arrays)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(columns, axis=1)


def _defaults(value: Any) -> list[Any]:
    if value.default_factory not in _FACTORIES:
        raise TypeError("a defaultdict's factory must be a built-in type, such as list")
    return [_FACTORIES.index(value.default_factory), dict(value)]


def _by(kind: Callable[..., Any], names: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For a type that is built from attributes of the same names."""
    fields = names.split()
    return lambda v: [getattr(v, f) for f in fields], lambda *v: kind(**dict(zip(fields, v)))


_FACTORIES = (None, list, dict, set, int, float, str, bool, tuple)  # files hold the positions
_ADDRESSES = [
    getattr(ipaddress, f"IPv{version}{name}")
    for version in (4, 6)
    for name in ("Address", "Interface", "Network")
]
_CLOCK = "hour minute second microsecond tzinfo fold"

# How to take each type apart, and how to put it together. Files hold the types' names.
_TYPES: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {
    **{kind: (lambda v: [list(v)], kind) for kind in (tuple, set, frozenset)},
    **{kind: (lambda v: [str(v)], kind) for kind in (Decimal, UUID, Path, *_ADDRESSES)},
    **{kind: (lambda v: [dict(v)], kind) for kind in (Counter, OrderedDict)},
    defaultdict: (_defaults, lambda factory, items: defaultdict(_FACTORIES[factory], items)),
    deque: (lambda v: [list(v), v.maxlen], deque),
    re.Pattern: _by(re.compile, "pattern flags"),
    int: (lambda v: [hex(v)], lambda text: int(text, 16)),
    bytearray: (lambda v: [bytes(v)], bytearray),
    complex: _by(complex, "real imag"),
    dt.date: _by(dt.date, "year month day"),
    dt.time: _by(dt.time, _CLOCK),
    dt.datetime: _by(dt.datetime, f"year month day {_CLOCK}"),
    dt.timedelta: _by(dt.timedelta, "days seconds microseconds"),
    dt.timezone: (lambda v: v.__getinitargs__(), dt.timezone),
    ZoneInfo: (lambda v: [v.key], ZoneInfo),
    np.ndarray: (_npy, _array),
    np.generic: (_npy, lambda data: _array(data)[()]),
    type(pd.NA): (lambda v: [], lambda: pd.NA),
    type(pd.NaT): (lambda v: [], lambda: pd.NaT),
    pd.Timestamp: (lambda v: [v.asm8, v.tz], lambda t, z: pd.Timestamp(t, tz="UTC").tz_convert(z)),
    pd.Timedelta: (lambda v: [v.asm8], pd.Timedelta),
    pd.api.extensions.ExtensionArray: (_arrow, _extension),
    pd.Categorical: _by(pd.Categorical.from_codes, "codes categories ordered"),
    pd.Index: (lambda v: [_column(v), v.name, getattr(v, "freq", None) and v.freqstr], _index),
    pd.RangeIndex: _by(pd.RangeIndex, "start stop step name"),
    pd.MultiIndex: (lambda v: [list(v.levels), list(v.codes), None, list(v.names)], pd.MultiIndex),
    pd.Series: (
        lambda v: [_column(v), v.index, v.name],
        lambda a, i, n: pd.Series(a, i, a.dtype, n),
    ),
    pd.DataFrame: (lambda v: [v.index, v.columns, *(_column(c) for _, c in v.items())], _frame),
    SeededWrites: (lambda v: [dict(v), v.seed], with_seed),
    Overwrite: _by(Overwrite, "value"),
    Send: _by(Send, "node arg"),
    Stage: _by(Stage, "values step targets joins last"),
    Interrupt: _by(Interrupt, "value id"),
}
_BUILDERS = {_stored_name(kind): build for kind, (_, build) in _TYPES.items()}
