"""The types of columns, messages and aggregates."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.columns import Column, is_number, to_arrow
from bsp_dask.kernels.ids import unique
from bsp_dask.kernels.sorting import offsets_of_lists
from bsp_dask.pregel.model.times import TIME_VALUES, is_time, parse_time, type_of_time

NO_KEY = -1

# The type names that `state` accepts, where a string can also be an initial value.
_NAMES = re.compile(
    r"bool|str|string|double|float(32|64)?|int|u?int(8|16|32|64)|(datetime|timedelta)64\[.+]"
)
# How NumPy, pandas, Arrow, Polars and SQL spell types. Words such as "single" are left as values.
_SPELLINGS = re.compile(
    r"""
    (?i:
        ((np|numpy|pd|pa|pl)\.)?
        (
            (u?int|float|complex|decimal|bool|str|string|bytes|date|datetime|timedelta)\d*_?
            | u?(tiny|small|big)int | integer | long | double | numeric | boolean | varchar | utf8
            | large_string | object | category | categorical | timestamp | time(32|64)
        )
        ([\[(].*[])])?
        | (list|array|struct|duration)[\[(<].*[])>]
    )
    | [fiu](1|2|4|8|16|32|64)(?<!f1) | [<>|][a-zA-Z]\d+(\[\w+])? | [mM]8\[\w+] | bsp\.(Key|List.*)
    """,
    re.VERBOSE,
)

# What `parse` gives: an Arrow type, Key, a List, a Vector, or a dict of these for a record.
Type: TypeAlias = Any


class Key:
    """The type of a reference to a vertex. It comes out as an id.

    A vectorised program handles it as the vertex's key, an int64, with -1 for none. A per-vertex
    program handles it as the id, with None for none.
    """


@dataclass(frozen=True)
class List:
    """The type of a list, as in `List("int64")`, `List(Key)` or `List({"score": "float64"})`."""

    item: Type

    def __post_init__(self) -> None:
        object.__setattr__(self, "item", parse(self.item))


@dataclass(frozen=True)
class Vector:
    """The type of `size` numbers, as in `Vector("float32", 64)`. It starts as zeros.

    A vectorised program handles an array of shape `(n, size)`, and a per-vertex program one row.
    """

    item: Type
    size: int

    def __post_init__(self) -> None:
        item, size = parse(self.item), self.size
        is_size = isinstance(size, int | np.integer) and size > 0
        if not (isinstance(item, pa.DataType) and is_number(item) and is_size):
            raise ProgramError(
                "Vector takes a number type and a positive size, as in Vector('float32', 64), not "
                f"{self.item!r} and {size!r}."
            )
        object.__setattr__(self, "item", item)
        object.__setattr__(self, "size", int(size))


def parse(type: Any) -> Type:
    if type is Key or isinstance(type, List | Vector | pa.DataType):
        return pa.large_string() if type == pa.string() else type
    if isinstance(type, Mapping) and type:
        return {name: parse(field) for name, field in type.items()}
    if type in (str, "str", "string"):
        return pa.large_string()
    try:
        if type is not None and is_number(number := pa.from_numpy_dtype(np.dtype(type))):
            return number
    except (TypeError, pa.ArrowException):
        pass
    if time := parse_time(type):
        return time
    raise ProgramError(
        f"{type!r} is not a type. Use a number type such as 'int64', 'float64' or 'bool', or "
        "'string', 'datetime64[us]', 'datetime64[us, UTC]', bsp.Key, bsp.List(...) or "
        "bsp.Vector(...)."
    )


def is_type(declaration: Any) -> bool:
    """Whether this is meant as a type, even one that `parse` refuses, and not as a value."""
    if isinstance(declaration, str):
        return bool(_SPELLINGS.fullmatch(declaration))
    return isinstance(
        declaration, type | List | Vector | pa.DataType | np.dtype | pd.DatetimeTZDtype
    )


def with_ids(type: Type, id_type: pa.DataType) -> Type:
    """The type with ids in place of keys."""
    if isinstance(type, List):
        return List(with_ids(type.item, id_type))
    if isinstance(type, dict):
        return {name: with_ids(field, id_type) for name, field in type.items()}
    return id_type if type is Key else type


def without_no_key(type: Type, value: Any) -> Any:
    """A Python value with None for the key -1, which would otherwise be read as an id."""
    if isinstance(type, List) and isinstance(value, list | tuple) and has_keys(type):
        return [without_no_key(type.item, item) for item in value]
    if isinstance(type, dict) and isinstance(value, Mapping):
        return {name: without_no_key(type.get(name), field) for name, field in value.items()}
    return None if type is Key and value == NO_KEY else value


def has_keys(type: Type) -> bool:
    if isinstance(type, List):
        return has_keys(type.item)
    return any(map(has_keys, type.values())) if isinstance(type, dict) else type is Key


def is_basic(type: Type) -> bool:
    """Whether it is made of numbers, strings, times and references, which a manifest holds."""
    if isinstance(type, List | Vector):
        return is_basic(type.item)
    if isinstance(type, dict):
        return all(map(is_basic, type.values()))
    return type is Key or is_number(type) or is_time(type) or type == pa.large_string()


def storage(type: Type) -> pa.DataType:
    """The Arrow type in which the engine holds it."""
    if isinstance(type, List):
        return pa.large_list(storage(type.item))
    if isinstance(type, Vector):
        return pa.list_(type.item, type.size)
    if isinstance(type, dict):
        return pa.struct({name: storage(field) for name, field in type.items()})
    return pa.int64() if type is Key else type


def map_keys(type: Type, column: Column, function: Callable[[Column], Column]) -> Column:
    """The column with `function` applied to each array of references in it, however deep."""
    if type is Key:
        return function(column)
    if not has_keys(type):
        return column
    nulls = column.is_null() if column.null_count else None
    if isinstance(type, List):
        items = to_arrow(map_keys(type.item, column.flatten(), function))
        return pa.LargeListArray.from_arrays(offsets_of_lists(column), items, mask=nulls)
    fields = [map_keys(t, field, function) for t, field in zip(type.values(), column.flatten())]
    return pa.StructArray.from_arrays(fields, [*type], mask=nulls)


def keys_in(type: Type, column: Column) -> list[Column]:
    """The arrays of references in a column."""
    if type is Key or not has_keys(type):
        return [column] if type is Key else []
    if isinstance(type, List):
        return keys_in(type.item, column.flatten())
    return [keys for pair in zip(type.values(), column.flatten()) for keys in keys_in(*pair)]


def as_keys(column: Column) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    return (column.fill_null(NO_KEY) if column.null_count else column).to_numpy()


def distinct_keys(columns: Mapping[str, Column], types: Mapping[str, Type]) -> np.ndarray:
    """The keys that the columns refer to, sorted."""
    found = [as_keys(keys) for name, type in types.items() for keys in keys_in(type, columns[name])]
    keys = unique(np.empty(0, np.int64), *found)
    return keys[np.searchsorted(keys, 0) :]  # without NO_KEY


@dataclass(frozen=True)
class Field:
    """A column of the vertices, of the edges or of messages."""

    type: Type
    nullable: bool
    initial: Any = None

    @staticmethod
    def of_type(type: Any) -> "Field":
        if isinstance(type, pa.Field):  # the only way to declare numbers that may be null
            field = Field.of_type(type.type)
            return Field(field.type, True) if type.nullable else field
        type = parse(type)
        if isinstance(type, pa.DataType) and is_number(type):
            return Field(type, False, type.to_pandas_dtype()(0).item())
        if isinstance(type, Vector):
            return Field(type, False, (0,) * type.size)
        return Field(type, True, [] if isinstance(type, List) else None)

    @staticmethod
    def of_column(column: pa.Field) -> "Field":
        """From a field of `schema_of`, where the only lists that are not nullable are vectors."""
        if pa.types.is_fixed_size_list(column.type) and not column.nullable:
            return Field.of_type(Vector(column.type.value_type, column.type.list_size))
        return Field(column.type, column.nullable)

    @staticmethod
    def declared(name: str, declaration: Any) -> "Field":
        """From an entry of `state`: an initial value, or a type."""
        if isinstance(declaration, pa.StringScalar):
            return Field(pa.large_string(), True, declaration.as_py())
        if is_type(declaration) or isinstance(declaration, Mapping):
            if isinstance(declaration, str) and not _NAMES.fullmatch(declaration):
                raise ProgramError(
                    f"Column {name!r} is declared as {declaration!r}, which looks like a type. Use "
                    "a name such as 'int64', 'float64', 'bool', 'string' or 'datetime64[us]', or a "
                    "pyarrow type. To start with that text, declare "
                    f"pyarrow.scalar({declaration!r})."
                )
            return Field.of_type(declaration)
        if isinstance(declaration, str):
            return Field(pa.large_string(), True, declaration)
        if isinstance(declaration, TIME_VALUES) and (time := type_of_time(declaration)):
            return Field(time, True, declaration)
        if isinstance(declaration, bool | int | float | np.number | np.bool_):
            return Field(parse(np.asarray(declaration).dtype), False, declaration)
        raise ProgramError(
            f"Column {name!r} is declared as {declaration!r}. Give its initial number, string or "
            "time, or a type such as bsp.Key or bsp.List('int64')."
        )

    @property
    def is_number(self) -> bool:
        """Of message fields, only numbers, booleans and their vectors are not nullable."""
        return not self.nullable and self.item != pa.bool_()

    @property
    def item(self) -> Type:
        """The type, or that of a vector's elements."""
        return self.type.item if isinstance(self.type, Vector) else self.type

    def row_of(self, number: Any) -> np.ndarray:
        """A column of one number, or of one vector that is filled with it."""
        shape = (1, self.type.size) if isinstance(self.type, Vector) else (1,)
        return np.full(shape, number, storage(self.item).to_pandas_dtype())

    def with_ids(self, id_type: pa.DataType) -> "Field":
        return Field(with_ids(self.type, id_type), self.nullable, self.initial)


def schema_of(fields: Mapping[str, Field], id_type: pa.DataType) -> pa.Schema:
    """The schema of the columns as users see them, with ids for keys."""
    return pa.schema(
        pa.field(name, storage(with_ids(field.type, id_type)), field.nullable)
        for name, field in fields.items()
    )
