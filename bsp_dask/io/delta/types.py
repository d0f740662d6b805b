"""The Delta type that holds every value of an Arrow type."""

import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import is_text

_WIDER = {
    pa.null(): pa.string(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.binary_view(): pa.large_binary(),
}


def delta_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema((field.name, _delta_type(field.type, field.name)) for field in schema)


def _delta_type(kind: pa.DataType, column: str) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):  # such as UUID
        return _delta_type(kind.storage_type, column)
    if pa.types.is_dictionary(kind):
        return _delta_type(kind.value_type, column)
    if isinstance(kind, pa.MapType):
        return pa.map_(_delta_type(kind.key_type, column), _delta_type(kind.item_type, column))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return pa.large_list(_delta_type(kind.value_type, column))
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _delta_type(field.type, column)) for field in kind)
    if is_text(kind):
        return pa.large_string()
    if pa.types.is_fixed_size_binary(kind):
        return pa.large_binary()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_decimal(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        raise Error(
            f"Column {column!r} holds {kind}, for which Delta has no type. "
            "Convert it to a number or to text."
        )
    return _WIDER.get(kind, kind)


def converted(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in a schema from `delta_schema`. No value is rounded."""
    columns = []
    for field in schema:
        try:
            columns.append(table[field.name].cast(field.type))
        except pa.ArrowException as error:
            raise Error(
                f"Column {field.name!r} does not fit Delta's {field.type}: {error}. "
                "Round or convert it."
            ) from None
    return pa.table(columns, schema=schema)
