"""What Arrow cannot do with UUIDs: convert them to and from text, or build lists of them."""

from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.kernels.columns import storage, whole
from bsp_dask.kernels.hashing import buffers
from bsp_dask.kernels.sorting import offsets_of


def parse_uuids(text: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Raises `ArrowInvalid` for text that is no UUID. A null stays null."""
    text = whole(text).cast(pa.large_string())
    digits = pc.replace_substring(text, "-", "").fill_null("0" * 32)
    if len(wrong := text.filter(pc.invert(pc.match_substring_regex(digits, "^(?i)[0-9a-f]{32}$")))):
        raise pa.ArrowInvalid(f"{wrong[0].as_py()!r:.60} is no UUID")
    values = from_hexadecimal(digits).cast(pa.binary(16))
    return pc.if_else(text.is_valid(), values, None).cast(pa.uuid())


def uuids_as_text(array: pa.Array) -> pa.Array:
    """The array with text in place of its UUIDs, also inside lists and records."""
    type = array.type
    if type == pa.uuid():
        return with_hyphens(hexadecimal(storage(array)))
    if not _has_uuids(type):
        return array
    if pa.types.is_struct(type):
        fields = [*map(uuids_as_text, array.flatten())]
        return pa.StructArray.from_arrays(fields, type.names, mask=array.is_null())
    offsets = offsets_of(array.value_lengths().fill_null(0).to_numpy())
    items = uuids_as_text(array.flatten())
    return pa.LargeListArray.from_arrays(offsets, items, mask=array.is_null())


def with_hyphens(digits: pa.Array) -> pa.Array:
    """Text of 32 digits in the form of a UUID. Other text stays as it is."""
    return pc.replace_substring_regex(
        digits, "^(.{8})(.{4})(.{4})(.{4})(.{12})$", r"\1-\2-\3-\4-\5"
    )


def hexadecimal(binary: pa.Array) -> pa.Array:
    if not len(binary):
        return pa.nulls(0, pa.large_string())
    offsets, data = buffers(binary)
    digits = data[offsets[0] : offsets[-1]].tobytes().hex().encode()
    text = pa.LargeStringArray.from_buffers(
        len(binary), pa.py_buffer(2 * (offsets - offsets[0])), pa.py_buffer(digits)
    )
    return pc.if_else(binary.is_valid(), text, None)


def from_hexadecimal(text: pa.Array) -> pa.Array:
    """For text that is known to be hexadecimal, and has no nulls."""
    if not len(text):
        return pa.nulls(0, pa.large_binary())
    offsets, data = buffers(text)
    binary = bytes.fromhex(data[offsets[0] : offsets[-1]].tobytes().decode())
    parts = [None, pa.py_buffer((offsets - offsets[0]) // 2), pa.py_buffer(binary)]
    return pa.Array.from_buffers(pa.large_binary(), len(text), parts)


def empty_table(schema: pa.Schema) -> pa.Table:
    """`schema.empty_table()`, for any schema."""
    return pa.table([pa.nulls(0, field.type) for field in schema], schema=schema)


def table_of_rows(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    """`pa.Table.from_pylist`, for any schema."""
    stored = pa.schema(field.with_type(_stored_type(field.type)) for field in schema)
    return pa.Table.from_pylist(_stored(rows), stored).cast(schema)


def _has_uuids(type: pa.DataType) -> bool:
    if isinstance(type, pa.ListType | pa.LargeListType | pa.StructType):
        return any(_has_uuids(type.field(i).type) for i in range(type.num_fields))
    return type == pa.uuid()


def _stored_type(type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return pa.large_list(_stored_type(type.value_type))
    if pa.types.is_struct(type):
        return pa.struct(field.with_type(_stored_type(field.type)) for field in type)
    return type.storage_type if type == pa.uuid() else type


def _stored(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_stored, value)]
    if isinstance(value, dict):
        return {name: _stored(field) for name, field in value.items()}
    return value.bytes if isinstance(value, UUID) else value
