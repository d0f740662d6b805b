"""Merging the edges of a pair into one, without making up a value that no row had."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.kernels.columns import Column, Columns, from_arrow, take, to_arrow
from bsp_dask.kernels.hashing import hash_column
from bsp_dask.kernels.sorting import owners

How: TypeAlias = Literal["sum", "min", "max"]
MergeRules: TypeAlias = Mapping[str, How]  # by column
Duplicates: TypeAlias = How | MergeRules  # one word is the rule for the weights

_WIDE_INTEGER = pa.decimal128(38, 0)


class WeightConflict(Exception):
    """Edges to be merged differ in weight. The arguments are a position and two of the weights."""


def merge_rules(duplicates: Any, names: Mapping[str, str]) -> MergeRules | None:
    """The user's `duplicates` under our names for the columns. `names` gives theirs by ours."""
    if duplicates is None:
        return None
    rules = duplicates if isinstance(duplicates, Mapping) else {"weight": duplicates}
    for how in rules.values():
        if not (isinstance(how, str) and how in get_args(How)):
            raise Error(
                "duplicates must be 'sum', 'min' or 'max', or a dict of these by column, "
                f"not {how!r}."
            )
    ours = {theirs: name for name, theirs in names.items() if theirs != "weight"}
    return {ours.get(str(name), str(name)): how for name, how in rules.items()}


def merged_schema(schema: pa.Schema, rules: MergeRules) -> pa.Schema:
    """The edge columns after merging. It refuses a rule that they cannot follow."""
    if rules.get("weight") == "sum" and "weight" not in schema.names:
        schema = schema.insert(0, pa.field("weight", pa.float64(), nullable=False))
    for name in rules.keys() - {"weight"}:
        if name not in schema.names:
            listed = ", ".join(map(repr, schema.names)) or "none"
            raise Error(
                f"duplicates names {name!r}, but besides their ends the edges have the columns "
                f"{listed}. Name one of those."
            )
        at = schema.get_field_index(name)
        example = _aggregate(name, pa.nulls(1, schema[at].type), np.array([0, 1]), rules[name])
        schema = schema.set(at, schema[at].with_type(to_arrow(example).type))
    return schema


def merge(columns: Columns, offsets: np.ndarray, rules: MergeRules) -> tuple[Columns, set[str]]:
    """One row for each run of `offsets`, and the columns on which some run's rows disagree.

    The rows of a run must be sorted by their columns, the weight first and NaN last.
    """
    firsts, lasts = offsets[:-1], offsets[1:] - np.uint32(1)
    weights, how = columns.get("weight"), rules.get("weight")
    merged: Columns = {}
    winners = None  # the rows that give the weights
    if how == "sum":
        merged["weight"] = np.diff(offsets) * 1.0 if weights is None else _sums(weights, firsts)
    elif weights is not None and how is None:
        _require_equal(take(weights, firsts), take(weights, lasts))
        merged["weight"] = take(weights, firsts)
    elif weights is not None:
        # If one weight is unknown, so is the least.
        winners = lasts if how == "max" else np.where(np.isnan(weights[lasts]), lasts, firsts)
        merged["weight"] = take(weights, winners)

    disputed = set()
    for name, column in columns.items():
        if name == "weight":
            continue
        if name in rules:
            merged[name] = _aggregate(name, column, offsets, rules[name])
        else:
            merged[name] = take(column, firsts if winners is None else winners)
            if winners is None and _varies(column, offsets):
                disputed.add(name)
    return merged, disputed


def _sums(weights: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(over="raise", invalid="ignore"):
            return np.add.reduceat(weights, firsts)
    except FloatingPointError:
        raise Error("The sum of a pair's weights is too large for a float. Scale them.") from None


def _require_equal(least: np.ndarray, greatest: np.ndarray) -> None:
    for run in np.flatnonzero((least != greatest) & ~np.isnan(least))[:1]:
        raise WeightConflict(run, least[run], greatest[run])


def _varies(column: Column, offsets: np.ndarray) -> bool:
    """Whether some run holds two different values."""
    repeats = np.delete(np.arange(len(column), dtype=np.uint32), offsets[:-1])
    this, before = (hash_column(take(column, at)) for at in (repeats, repeats - np.uint32(1)))
    return bool((this != before).any())


def _aggregate(name: str, column: Column, offsets: np.ndarray, how: How) -> Column:
    """As in SQL, missing values are passed over, and a run that has no others gives one."""
    values = to_arrow(column)
    type = values.type
    if floats := pa.types.is_floating(type):
        values = pc.if_else(pc.is_nan(values), None, values)
    elif how == "sum" and (pa.types.is_integer(type) or pa.types.is_boolean(type)):
        type = type if type == pa.uint64() else pa.int64()
        values = values.cast(type).cast(_WIDE_INTEGER)  # Arrow's sums of integers wrap round
    runs = pa.table({"run": owners(offsets), "value": values}).group_by("run", use_threads=False)
    try:
        result = runs.aggregate([("value", how)]).sort_by("run")[f"value_{how}"]
        result = result if pa.types.is_decimal(type) else result.cast(type)
    except pa.ArrowNotImplementedError:
        raise Error(
            f"Column {name!r} holds {type}, which has no {how}. Give it another rule in "
            "duplicates, or convert it."
        ) from None
    except pa.ArrowInvalid:
        raise Error(
            f"A sum of column {name!r} does not fit {type}. Convert it to floats."
        ) from None
    return from_arrow(result.fill_null(float("nan")) if floats else result)
