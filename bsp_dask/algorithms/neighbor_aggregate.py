"""The mean, sum, least, greatest or count of a vertex column over each vertex's neighbours.

Each vertex that has a value sends it along its edges, and a combiner does the rest, in two
supersteps. So an edge counts as often as it occurs, as in a join of the edges to the vertices.
"""

from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, Literal, Unpack, get_args

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bsp_dask.algorithms.common.parameters import OPPOSITE, Direction, check_choice
from bsp_dask.arrays import pack
from bsp_dask.errors import Error, MessageOverflow
from bsp_dask.graph import Graph
from bsp_dask.pregel import (
    Batch,
    Call,
    List,
    Master,
    Max,
    Min,
    Program,
    RunOptions,
    Sum,
    Vector,
    checks_options,
    phase,
    require_graph,
    run,
)

How = Literal["mean", "sum", "min", "max", "count"]
Mail = dict[str, np.ndarray]
TINY = np.finfo(float).smallest_normal  # a product with a smaller weight loses its digits


@checks_options
def neighbor_aggregate(
    graph: Graph,
    column: str,
    *,
    how: How = "mean",
    direction: Direction = "out",
    **options: Unpack[RunOptions],
) -> dd.DataFrame:
    """Aggregate a vertex column over each vertex's neighbours.

    Weights are strengths: the sum and the mean multiply each value by its edge's weight, and the
    others ignore weights. Missing values are skipped. Parallel edges each count.

    Parameters
    ----------
    column : str
        The vertex column. Lists of numbers are vectors, and are aggregated element by element.
    how : {"mean", "sum", "min", "max", "count"}
        The aggregate. "count" is the number of edges to a neighbour that has a value.
    direction : {"out", "in", "both"}
        The neighbours are the other ends of a vertex's out-edges, in-edges or both.

    Returns
    -------
    dask.dataframe.DataFrame
        One column with the name of `column`, indexed by ``id``. Where no neighbour has a value, the
        sum and the count are 0 and the others are missing.

    Examples
    --------
    >>> import pandas as pd
    >>> people = pd.DataFrame({"id": [1, 2, 3], "age": [20, 30, 50]})
    >>> graph = Graph(pd.DataFrame({"src": [1, 1, 2], "dst": [2, 3, 3]}), people)
    >>> neighbor_aggregate(graph, "age").compute()["age"].to_dict()
    {1: 40.0, 2: 50.0, 3: nan}
    """
    require_graph(graph)
    check_choice("how", how, get_args(How))
    check_choice("direction", direction, get_args(Direction))
    vertices = graph.vertices
    if not isinstance(column, str) or column not in vertices.columns:
        raise Error(
            f"column must name a vertex column, but is {column!r}; the vertices have "
            f"{[*vertices.columns]}. Add it with vertices= (--vertices) or with_columns."
        )
    item, size = (pa.int64(), 0) if how == "count" else _element_type(vertices[column])
    sent, result = _types(column, item, how, graph.weighted)
    if how in ("sum", "mean"):
        graph.require_weights()
    graph = graph.sized_for(bytes_per_neighbor=24 * size, direction=OPPOSITE[direction])
    program = _declared(Aggregation(column, how, direction, size), sent, result)
    try:
        found = run(graph, program, **options).select(*program.state)
    except MessageOverflow as error:  # its advice is for the author of a program
        remedy = "a longer unit" if pa.types.is_duration(item) else "float64"
        raise Error(
            f"The sum of {column!r} over the neighbours of vertex {error.vertex!r} overflows its "
            f"64 bits. Convert the column to {remedy}, in the table of vertices or with "
            "with_columns."
        ) from None
    return found.map_partitions(partial(_with_nulls, name=column, how=how))


def _element_type(column: dd.Series) -> tuple[pa.DataType, int]:
    """The type of a value or of a vector's elements, and the size of a vector or else 0."""
    type = pa.array(pd.array([], column.dtype)).type
    if pa.types.is_dictionary(type):
        return type.value_type, 0
    if not hasattr(type, "value_type") or not _is_number(type.value_type):
        return type, 0
    sizes = sorted({*column.map_partitions(_list_sizes, meta=(None, "int64")).compute()}) or [1]
    if len(sizes) > 1 or not sizes[0]:
        raise Error(
            f"The lists in {column.name!r} must all have one size above 0, but their sizes include "
            f"{sizes[:10]}. Pad them, or replace the odd ones with nulls."
        )
    return type.value_type, sizes[0]


def _list_sizes(lists: pd.Series) -> pd.Series:
    return pd.Series(pc.list_value_length(pa.array(lists)).drop_null().unique(), dtype="int64")


def _is_number(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_boolean(type)


def _types(column: str, item: pa.DataType, how: How, weighted: bool) -> tuple[Any, Any]:
    """The types of the messages and of the result."""
    item = pa.float32() if item == pa.float16() else item
    is_number = _is_number(item) or pa.types.is_decimal(item)
    is_duration, is_date = pa.types.is_duration(item), pa.types.is_date(item)
    is_time = is_duration or is_date or pa.types.is_timestamp(item)
    is_whole = pa.types.is_integer(item) or item == pa.bool_() or is_duration
    if how in ("count", "min", "max"):
        if is_number or is_time or item in (pa.string(), pa.large_string()):
            return item, item
    elif how == "sum" and is_whole and not weighted:
        exact = item if item == pa.uint64() else pa.int64()
        return exact, item if is_duration else exact
    elif is_number:
        return pa.float64(), pa.float64()
    elif is_duration or (is_time and how == "mean"):
        return pa.float64(), pa.timestamp("s") if is_date else item
    raise Error(
        f"The {how} of {column!r} is not defined, since it holds {item}. Convert it to numbers "
        "with with_columns, or choose another `how`."
    )


@dataclass(frozen=True)
class Aggregation(Program):
    """The program, except for its types and phases, which `_declared` adds."""

    column: str
    how: How
    direction: Direction
    size: int  # of a vector, or 0

    def send_values(self, v: Batch, sent: pa.DataType, result: pa.DataType) -> None:
        column = v.arrow("halted_" if self.column == "halted" else self.column)
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        known = ~column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
        fields = {"value": 1 if self.how == "count" else self._values(v, column, sent, result)}
        if self.how == "mean":
            fields["weight"] = 1.0
        direction, weighted = OPPOSITE[self.direction], v.weighted and self.how in ("sum", "mean")
        # A weight of 0 adds nothing, though its product with infinity is NaN.
        infinite = weighted and np.isinf(fields["value"]).any()
        v.send_to_neighbors(
            fields,
            direction=direction,
            times=dict.fromkeys(fields, "weight") if weighted else None,
            where=known,
            along=v.edges(direction)["weight"] > 0 if infinite else None,
        )

    def _values(self, v: Batch, column: pa.Array, sent: pa.DataType, result: pa.DataType) -> Any:
        """The column as messages, with anything in place of a missing value."""
        if self.size:
            rows = np.flatnonzero(column.is_valid())
            elements = column.flatten().cast(sent, safe=False)
            if (gap := pc.index(elements.is_null(nan_is_null=True), True).as_py()) >= 0:
                (id,) = v.ids[[rows[gap // self.size]]].tolist()
                raise Error(
                    f"The {self.column!r} of vertex {id!r} has a missing element. Fill it, or "
                    "replace the whole list with a null."
                )
            vectors = np.zeros((len(v), self.size), sent.to_pandas_dtype())
            vectors[rows] = np.asarray(elements).reshape(-1, self.size)
            return vectors
        if not _is_number(sent):
            return column
        if pa.types.is_temporal(result):
            column = column.cast(result).cast(pa.int64())
        return np.asarray(column.cast(sent, safe=False).fill_null(pa.scalar(0).cast(sent)))

    def results(self, v: Batch, mail: Mail, result: pa.DataType) -> tuple[Any, np.ndarray]:
        """The aggregates, and which of them exist."""
        values, known = mail["value"], v.received | (self.how in ("sum", "count"))
        if self.how == "mean":
            known = mail["weight"] > 0
            if (odd := known & ((mail["weight"] < TINY) | np.isinf(mail["weight"]))).any():
                (id,) = v.ids[[odd.argmax()]].tolist()
                raise Error(
                    f"The weights of vertex {id!r} add up to {mail['weight'][odd][0]}, which is "
                    "too extreme for a mean in float64. Scale the weights, or drop such edges."
                )
            values = (values.T / np.where(known, mail["weight"], 1)).T
        if self.size:
            return pack(np.arange(len(v) + 1) * self.size, values.ravel()), known
        if pa.types.is_temporal(result) and values.dtype.kind in "if":
            if values.dtype.kind == "f" and not abs(values).max() < 2**63:
                raise Error(
                    f"A {self.how} of {self.column!r} overflows {result}. Use a longer unit."
                )
            values = pa.array(values.round().astype(np.int64)).cast(result)
        return values, known


def _declared(job: Aggregation, sent: pa.DataType, result: pa.DataType) -> Program:
    """A program declares its types, and here they follow from the column."""
    fields = {"value": Vector(sent, job.size) if job.size else sent}
    fields |= {"weight": "float64"} if job.how == "mean" else {}
    value, known = f"{job.column}_{job.how}", f"{job.column}_known"  # neither hides the column

    @dataclass(frozen=True)
    class NeighborAggregate(Aggregation):
        state = {value: List(result) if job.size else result, known: False}

        def master(self) -> Master:
            yield Call(self.send)
            yield Call(self.receive)

        @phase(sends={"min": Min, "max": Max}.get(job.how, Sum)(**fields))
        def send(self, v: Batch, _: None) -> None:
            self.send_values(v, sent, result)

        @phase()
        def receive(self, v: Batch, mail: Mail) -> None:
            v[value], v[known] = self.results(v, mail, result)

    return NeighborAggregate(*astuple(job))


def _with_nulls(part: pd.DataFrame, name: str, how: How) -> pd.DataFrame:
    values, known = part.iloc[:, 0], part.iloc[:, 1]
    if how in ("min", "max") and values.dtype.kind in "biu":
        values = values.convert_dtypes()
    return values.where(known).to_frame(name)
