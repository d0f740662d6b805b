"""What each superstep did and what it cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class HistoryRow:
    """One superstep. Times are in seconds."""

    superstep: int
    phase: str
    active: int  # vertices, or a workflow's tasks, that computed
    awake: int = 0  # those that have not voted to halt
    messages: int = 0  # sent, counted before combining
    bytes: int = 0  # sent to other partitions: messages after combining, asks, and changes
    h: int | None = None  # the most that one worker sent or received; None in a snapshot of 0.1
    slowest: float = 0.0  # compute time of the slowest partition
    mean: float = 0.0  # and of the average one
    barrier: float = 0.0  # the rest of `seconds` after compute: scheduling and traffic
    seconds: float = 0.0
    partitions: int = 1
    cores: int = 1
    workers: int = 1  # processes; within one, a message is passed and not sent
    aggregates: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)  # what the master then recorded
    arguments: str = ""  # of the master's call, by which a resumed master is checked
    small: bool = False  # what the master was told: one task could compute the active vertices


_FOR_REPLAY = "arguments", "small"
COLUMNS = [column.name for column in fields(HistoryRow) if column.name not in _FOR_REPLAY]


def timings(seconds: float, compute: Sequence[float], cores: int) -> dict[str, Any]:
    """The time fields of a row, from its wall time and each partition's compute time."""
    busy = max(*compute, sum(compute) / cores)
    return {
        "slowest": max(compute),
        "mean": sum(compute) / len(compute),
        "barrier": max(0.0, seconds - busy),
        "seconds": seconds,
        "partitions": len(compute),
        "cores": cores,
    }


def history_frame(rows: Sequence[HistoryRow]) -> pd.DataFrame:
    """The rows as a table indexed by superstep."""
    frame = pd.DataFrame([vars(row) for row in rows], columns=COLUMNS)
    return frame.astype({"h": "Int64"}).set_index("superstep")
