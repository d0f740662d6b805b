"""Workflows in LangGraph's spelling, whose supersteps run across a Dask cluster."""

from bsp_dask.workflow.checkpoint.savers import InMemorySaver, MemorySaver, ParquetSaver
from bsp_dask.workflow.graph import StateGraph
from bsp_dask.workflow.nodes.retry import NodeTimeoutError, RetryPolicy
from bsp_dask.workflow.nodes.task import (
    Runtime,
    get_config,
    get_runtime,
    get_stream_writer,
    interrupt,
)
from bsp_dask.workflow.state.channels import BinaryOperatorAggregate, LastValue, Overwrite
from bsp_dask.workflow.state.messages import REMOVE_ALL_MESSAGES, MessagesState, add_messages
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
    "REMOVE_ALL_MESSAGES",
    "START",
    "BinaryOperatorAggregate",
    "Command",
    "GraphRecursionError",
    "InMemorySaver",
    "InvalidUpdateError",
    "LastValue",
    "MemorySaver",
    "MessagesState",
    "NodeTimeoutError",
    "Overwrite",
    "ParquetSaver",
    "RetryPolicy",
    "Runtime",
    "Send",
    "StateGraph",
    "add_messages",
    "get_config",
    "get_runtime",
    "get_stream_writer",
    "interrupt",
]
