"""Ids and aggregates in a manifest. What JSON lacks is an object whose one key names its type."""

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID


def encode(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return {"float": repr(value)}
        case Decimal():
            return {"decimal": str(value)}
        case UUID():
            return {"uuid": str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case dict():
            return {"fields": encode_all(value)}
        case list():
            return [*map(encode, value)]
    return value


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        ((kind, content),) = value.items()
        return _DECODERS[kind](content)
    return [*map(decode, value)] if isinstance(value, list) else value


def encode_all(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: encode(value) for name, value in values.items()}


def decode_all(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: decode(value) for name, value in values.items()}


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "fields": decode_all,
}
