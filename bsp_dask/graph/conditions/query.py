"""pandas' query syntax, with the comparisons of `compare` and SQL's logic of unknown values.

Only `and`, `or`, `not` and comparisons are evaluated here. pandas computes what lies between them,
such as `a + b` or `name.str.len()`.
"""

import ast
import re
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, reduce
from operator import eq, ne
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.graph.conditions.compare import NEGATIONS, ORDERS, Array, Comparison, passed
from bsp_dask.graph.conditions.literals import literal
from bsp_dask.graph.frames import to_pandas

NOT_BOOLEAN = "A condition must give True or False for each row, as 'weight > 1' does."

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`(?:``|[^`])*`|[&|@]""")
_OPERATORS = {
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.In: "in", ast.NotIn: "not in"},
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Methods whose purpose is to give an answer for a null.
_FOR_NULLS = {"isna", "isnull", "notna", "notnull", "fillna", "combine_first", "where", "mask"}
# Methods that look at other rows, of which a partition has only some.
_ACROSS_ROWS = re.compile(
    r"all|any|[bf]fill|count|cum(max|min|prod|sum)|diff|duplicated|(idx)?(max|min)|mean|median|mode"
    r"|n?unique|pct_change|prod|quantile|rank|rolling|shift|size|std|sum|value_counts|var|groupby"
)
_FAILURES = (
    *(ArithmeticError, AttributeError, LookupError, NameError),
    *(NotImplementedError, SyntaxError, TypeError, ValueError),
)


class Query:
    """A query on one table. If that is `indexed`, its column `id` is pandas' index."""

    def __init__(self, text: str, table: pa.Table, schema: pa.Schema, indexed: bool) -> None:
        self._text, self._table, self._schema, self._indexed = text, table, schema, indexed
        self._quoted: dict[str, str] = {}  # a name in backticks, by the identifier in its place
        self._source = _TOKEN.sub(self._translate, text).strip()

    def passing(self) -> np.ndarray:
        try:
            tree = ast.parse(self._source, mode="eval").body
            _require_row_wise(tree)
            return passed(self._truth(tree))
        except Error:
            raise
        except _FAILURES as error:
            raise self._failure(error) from error

    def _translate(self, match: re.Match[str]) -> str:
        """A token in Python's syntax. In a query, `&` and `|` bind as loosely as `and` and `or`."""
        token = match[0]
        if token == "@":
            raise self._failure("it cannot see variables")
        if token[0] == "`":
            identifier = f"_quoted_{len(self._quoted)}_"
            self._quoted[identifier] = token
            return f" {identifier} "
        return {"&": " and ", "|": " or "}.get(token, token)

    def _failure(self, cause: object) -> Error:
        return Error(
            f"The query {self._text!r} failed: {cause}. The columns are "
            f"{', '.join(map(repr, self._schema.names))}. To use variables of your own, pass a "
            "function."
        )

    def _truth(self, node: ast.expr) -> Array:
        match node:
            case ast.BoolOp(op, operands):
                join = pc.and_kleene if isinstance(op, ast.And) else pc.or_kleene
                return reduce(join, map(self._truth, operands))
            case ast.Constant(bool(value)):
                return pa.repeat(value, len(self._table))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return pc.invert(self._truth(operand))
            case ast.Compare(left, ops, rights) if all(type(op) in _OPERATORS for op in ops):
                symbols = [_OPERATORS[type(op)] for op in ops]
                return reduce(pc.and_kleene, map(self._compare, [left, *rights], symbols, rights))
            case ast.Call(ast.Attribute(left, "isin"), [right], []):
                return self._compare(left, "in", right)
            case ast.Call(ast.Attribute(left, "between"), [low, high], []):
                return self._truth(ast.Compare(low, [ast.LtE(), ast.LtE()], [left, high]))
        result = self._column(node)
        if not pa.types.is_boolean(result.type) and result.null_count < len(result):
            raise Error(NOT_BOOLEAN)
        return result.cast(pa.bool_())

    def _compare(self, left: ast.expr, symbol: str, right: ast.expr) -> Array:
        if not (self._columns_in(left) or isinstance(right, ast.List | ast.Tuple)):
            left, symbol, right = right, _MIRRORED.get(symbol, symbol), left
        several = isinstance(right, ast.List | ast.Tuple)
        items = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
        if several and symbol in ORDERS:
            raise ValueError(f"{symbol} takes one value")
        if not self._columns_in(right):
            values = tuple(map(self._constant, items))
            if not several and values[0] is None:
                raise ValueError("no row compares with a null, so use isna() or notna()")
            name = self._name(left) or self._unparse(left)
            return Comparison(name, symbol, values).test(self._column(left))
        if several:
            found = reduce(pc.or_kleene, (self._compare(left, "==", item) for item in items))
            return pc.invert(found) if symbol in NEGATIONS else found
        if symbol in ("in", "not in"):
            raise _across_rows(f"{symbol} {self._unparse(right)}")
        a, b = (pd.Series(self._evaluate(side)).array for side in (left, right))
        known = pa.array(self._known(left) & self._known(right) & ~(pd.isna(a) | pd.isna(b)))
        return pc.if_else(known, pa.array({**ORDERS, "==": eq, "!=": ne}[symbol](a, b)), None)

    def _constant(self, node: ast.expr) -> Any:
        with suppress(ArithmeticError):  # a number as it is written, since a float may lose digits
            if not isinstance(node, ast.Name):
                return Decimal(ast.get_source_segment(self._source, node) or "")
        return literal(node.value if isinstance(node, ast.Constant) else self._evaluate(node))

    def _column(self, node: ast.expr) -> Array:
        """A value for each row, which is null where a column that it comes from is."""
        if (name := self._name(node)) in self._schema.names:
            return self._table[name].cast(self._schema.field(name).type)
        values = self._evaluate(node)
        if np.shape(values) != (len(self._table),):
            raise Error(NOT_BOOLEAN)
        return pc.if_else(self._known(node), pa.array(values, from_pandas=True), None)

    def _known(self, node: ast.AST) -> np.ndarray:
        """The rows in which an expression meets no null. pandas would often make one False."""
        known = np.ones(len(self._table), bool)
        match node:
            case ast.Call(ast.Attribute(_, method), _, keywords) if method in _FOR_NULLS or any(
                keyword.arg == "na" for keyword in keywords
            ):
                return known
            case ast.Name() if (name := self._name(node)) in self._schema.names:
                return ~passed(self._table[name].is_null(nan_is_null=True))
        return reduce(np.logical_and, map(self._known, ast.iter_child_nodes(node)), known)

    def _columns_in(self, node: ast.expr) -> bool:
        return any(self._name(part) in (*self._schema.names, "index") for part in ast.walk(node))

    def _name(self, node: ast.AST) -> str | None:
        if not isinstance(node, ast.Name):
            return None
        quoted = self._quoted.get(node.id)
        return quoted[1:-1].replace("``", "`") if quoted else node.id

    def _unparse(self, node: ast.expr) -> str:
        return re.sub(r"_quoted_\d+_", lambda m: self._quoted.get(m[0], m[0]), ast.unparse(node))

    def _evaluate(self, node: ast.expr) -> Any:
        if (name := self._name(node)) and name not in (*self._schema.names, "index", "inf", "Inf"):
            raise NameError(f"name {name!r} is not defined")
        return self._frame.eval(self._unparse(node), engine="python", local_dict={}, global_dict={})

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return to_pandas(self._table, self._schema, self._indexed)


def _require_row_wise(tree: ast.expr) -> None:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Attribute(_, "str" | "dt" | "struct" | "list")):
                pass
            case ast.Attribute(_, method) if _ACROSS_ROWS.fullmatch(method):
                raise _across_rows(method)


def _across_rows(what: str) -> Error:
    return Error(
        f"A query tests each row by itself, but `{what}` looks at other rows. Compute that from "
        "graph.edges or graph.vertices first, and put the result into the condition."
    )
