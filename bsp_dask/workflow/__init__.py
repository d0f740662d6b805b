"""Workflows in LangGraph's spelling, whose supersteps run across a Dask cluster."""

from bsp_dask.workflow.graph import StateGraph
from bsp_dask.workflow.node import RetryPolicy, get_stream_writer, interrupt
from bsp_dask.workflow.thread import ParquetSaver
from bsp_dask.workflow.types import (
    END,
    START,
    Command,
    GraphRecursionError,
    InvalidUpdateError,
    Send,
)

__all__ = [
    "END",
    "START",
    "Command",
    "GraphRecursionError",
    "InvalidUpdateError",
    "ParquetSaver",
    "RetryPolicy",
    "Send",
    "StateGraph",
    "get_stream_writer",
    "interrupt",
]
