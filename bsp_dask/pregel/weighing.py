"""Messages that take an edge's value on their way: `plus=` and `times=`."""

import operator

import numpy as np
import pyarrow as pa

from bsp_dask.errors import ProgramError
from bsp_dask.kernels import combine
from bsp_dask.kernels.columns import Columns
from bsp_dask.kernels.sorting import offsets_of, spans
from bsp_dask.pregel.outbox import Outbox, Weighing
from bsp_dask.pregel.work import Work


def send_along(
    work: Work,
    outbox: Outbox,
    side: str,
    rows: np.ndarray | None,
    values: Columns,
    plus: str | None,
    times: str | None,
) -> None:
    """Send a value of each row, or of all, along its edges on one side."""
    edges, column = work.adjacency(side), plus or times
    if column is None:
        return outbox.along(edges, rows, values, Weighing())
    if plus and times:
        raise ProgramError("Give plus= or times=, not both.")
    name, field = next(iter(outbox.kind.fields.items()))
    if field.nullable or field.type == pa.bool_():
        raise ProgramError("plus= and times= need a message whose first field is a number.")

    first = values[name]
    if column != "weight" or "weight" in edges.columns:
        by = work.weighing(side, column, combine.PLUS if plus else combine.TIMES, field)
        _refuse_overflow(first, by, edges.offsets, rows)
        return outbox.along(edges, rows, values, by)
    if plus:  # every edge weighs 1
        _refuse_overflow(first, Weighing(weights=np.broadcast_to(1, 1)), edges.offsets, rows)
        values = values | {name: first + 1}
    return outbox.along(edges, rows, values, Weighing())


def _refuse_overflow(
    values: np.ndarray, by: Weighing, offsets: np.ndarray, rows: np.ndarray | None
) -> None:
    """An integer that stands for infinity would wrap round to the least value, and win."""
    weights = by.weights
    if values.dtype.kind == "f" or weights is None or not len(values) or not len(weights):
        return
    limits, weigh = (
        np.iinfo(values.dtype),
        operator.add if by.mode == combine.PLUS else operator.mul,
    )
    extremes = [weigh(value, weight) for value in _range(values) for weight in _range(weights)]
    if limits.min <= min(extremes) and max(extremes) <= limits.max:
        return

    # The extremes need not meet on one edge. Floats pick the suspects, and integers judge them.
    chosen = slice(None) if rows is None else rows
    starts = offsets[:-1][chosen].astype(np.int64)
    degrees = offsets[1:][chosen] - starts
    values = np.repeat(values, degrees)
    weights = np.broadcast_to(weights, offsets[-1])[spans(starts, offsets_of(degrees))]
    suspects = np.abs(weigh(values.astype(np.float64), weights)) > 0.99 * limits.max
    for value, weight in zip(values[suspects].tolist(), weights[suspects].tolist()):
        if not limits.min <= weigh(value, weight) <= limits.max:
            raise ProgramError(
                f"The message {value} and the edge value {weight} overflow {values.dtype}. Leave "
                "such vertices out with where=, or declare a wider type or 'float64'."
            )


def _range(values: np.ndarray) -> tuple[int, int]:
    return int(values.min()), int(values.max())
