"""The parts of LangGraph that are left out. Each is refused by name, with what to use instead."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from bsp_dask.errors import ProgramError


def remedies(table: Mapping[str, str]) -> dict[str, str]:
    """A remedy for each name, from a table whose keys list several names."""
    return {name: remedy for names, remedy in table.items() for name in names.split()}


_CACHE = "Cache inside the node's function."
_STREAM = "Use stream() or astream(). For tokens, call get_stream_writer() in the node."

ARGUMENTS = remedies({
    "cache cache_policy": _CACHE,
    "config_schema": "Use context_schema=.",
    "control": "To stop a run, leave its stream or cancel it.",
    "debug print_mode": "Print the chunks of stream().",
    "defer": "To wait for several branches, use add_edge([first, second], node).",
    "durability checkpoint_during": "A checkpointer saves every superstep, so leave it out.",
    "error_handler": "Use add_node(..., on_error=function).",
    "filter before limit": "Filter or slice what get_state_history() yields.",
    "input input_schema": "Annotate a node's first parameter, or pass only the keys that you want.",
    "metadata trace_policy": "Put metadata and tags into the run's config.",
    "output output_keys": "Use StateGraph(State, output_schema=Output).",
    "response_schema": "Validate what interrupt() returns.",
    "stream_mode": "Use stream() or astream().",
    "retry": "Use retry_policy=.",
    "store": "Open your store inside the node.",
    "subgraphs": "In a subgraph's nodes, pass what the caller needs to get_stream_writer().",
    "task_id": "Name the node with as_node=.",
    "xray": "Call get_graph() on the subgraph.",
    "curve_style frontmatter_config node_colors with_styles wrap_label_n_words":
        "Add Mermaid's styles to the text that it returns.",
    "transformers version": "Leave it out: results are dicts, and chunks follow stream_mode.",
})  # fmt: skip

BUILDER = remedies({
    "set_node_defaults": "Give retry_policy, timeout and on_error to each add_node().",
    "validate compiled": "compile() checks the graph.",
    "branches edges nodes waiting_edges": "Use compile().get_graph().",
    "channels context_schema input_schema managed output_schema schemas state_schema":
        "Use the class that you gave to StateGraph.",
})  # fmt: skip

COMPILED = remedies({
    "abatch abatch_as_completed batch batch_as_completed map":
        "Call invoke() for each input, or fan out with Send.",
    "abulk_update_state bulk_update_state": "Call update_state() for each update.",
    "aclear_cache cache cache_policy clear_cache": _CACHE,
    "aget_graph aget_subgraphs builder get_subgraphs nodes trigger_to_nodes": "Use get_graph().",
    "aget_state aget_state_history aupdate_state":
        "Call the method without the leading a, through asyncio.to_thread if need be.",
    "as_tool assign bind get_prompts pick pipe with_alisteners with_fallbacks with_listeners "
    "with_types": "Wrap the graph in LangChain's RunnableLambda(app.invoke).",
    "astream_events astream_log atransform stream_channels stream_channels_asis debug "
    "stream_channels_list stream_eager stream_events stream_mode stream_transformers transform":
        _STREAM,
    "attach_branch attach_edge attach_node copy interrupt_after_nodes interrupt_before_nodes "
    "validate": "Change the StateGraph, and compile() it again.",
    "config config_specs with_config": "Pass the config to each call.",
    "config_schema get_config_jsonschema get_context_jsonschema": "Read `context_schema`.",
    "InputType OutputType channels get_input_jsonschema get_input_schema get_output_jsonschema "
    "get_output_schema input_channels input_schema output_channels output_schema "
    "schema_to_mapper": "Use the class that you gave to StateGraph.",
    "get_name": "Read the attribute `name`.",
    "node_error_handler_map retry_policy step_timeout with_retry":
        "Give retry_policy, timeout and on_error to add_node().",
    "store": ARGUMENTS["store"],
})  # fmt: skip


class Unsupported(ProgramError, AttributeError):
    """A method of LangGraph's that is left out. `hasattr` takes it for a missing attribute."""


class Refusing:
    """Explains the attributes in `UNSUPPORTED` when they are read or assigned."""

    UNSUPPORTED: ClassVar[Mapping[str, str]]

    if not TYPE_CHECKING:  # a type checker would take every attribute to exist

        def __getattr__(self, name: str) -> Any:
            self._refuse(name)
            return object.__getattribute__(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            self._refuse(name)
            object.__setattr__(self, name, value)

    def _refuse(self, name: str) -> None:
        if remedy := self.UNSUPPORTED.get(name):
            raise Unsupported(f"{type(self).__name__}.{name} is not supported. {remedy}")


def refuse_arguments(method: str, given: Mapping[str, Any]) -> None:
    """Refuse the keywords that `method` does not declare, unless they only switch a feature off."""
    for name, value in given.items():
        if name not in ARGUMENTS or not (value is None or value is False):
            remedy = ARGUMENTS.get(name, f"Check its spelling against the signature of {method}().")
            raise ProgramError(f"The argument {name} of {method}() is not supported. {remedy}")
