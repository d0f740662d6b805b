"""The config of a call: what the caller gave, over that of the node or Runnable around it."""

from dataclasses import replace
from typing import Any

from bsp_dask.errors import ProgramError
from bsp_dask.runtime import count_cores
from bsp_dask.workflow.nodes import callbacks, interop
from bsp_dask.workflow.nodes.concurrency import running_loop
from bsp_dask.workflow.nodes.task import TASK_KEY, Settings, Task, current
from bsp_dask.workflow.types import Values

RECURSION_LIMIT = 10_007  # LangGraph's
_SINGLE = ("max_concurrency", "recursion_limit", "run_id", "run_name")
_KEYS = (*_SINGLE, "callbacks", "configurable", "metadata", "tags")


def configurable(config: Values) -> Values:
    """As in LangGraph, it includes the config's own keys that are not standard."""
    return {**config.get("configurable", {}), **{k: config[k] for k in config.keys() - _KEYS}}


def merged(given: Values | None) -> Values:
    """A config with every standard key, and with a manager or None as its callbacks."""
    given = {key: value for key, value in (given or {}).items() if value is not None}
    task = current.get()
    around = interop.ambient_config() or (task.config() if task else {})
    own = configurable(given)
    # A call that names a thread stands alone, unless it passes on its node's config.
    alone = own.get("thread_id") is not None or own.get("checkpoint_id") is not None
    names = own if alone else around.get("configurable", {}) | own
    metadata = {**around.get("metadata", {}), **given.get("metadata", {})}
    config: Values = {"recursion_limit": RECURSION_LIMIT}
    config |= {key: c[key] for c in (around, given) for key in _SINGLE if c.get(key) is not None}
    config |= {
        "configurable": names,
        "metadata": {key: names[key] for key in ["thread_id"] if key in names} | metadata,
        "tags": [*dict.fromkeys([*around.get("tags", ()), *given.get("tags", ())])],
    }
    config["callbacks"] = callbacks.manager(around.get("callbacks"), given.get("callbacks"), config)
    for key in ("max_concurrency", "recursion_limit"):
        if not isinstance(value := config.get(key, 1), int) or value < 1:
            raise ProgramError(f"{key} must be a whole number from 1, not {value!r}.")
    return config


def parent_task(config: Values) -> Task | None:
    """The task that the call is part of."""
    return config["configurable"].get(TASK_KEY)


def max_concurrency(config: Values) -> int:
    return int(config.get("max_concurrency") or max(32, count_cores()))


def settings_for(
    config: Values, context: Any = None, saved: bool = False, method: str = "invoke"
) -> Settings:
    """The settings of a call from this thread. They leave out the calling task's own keys."""
    parent = parent_task(config)
    if context is None and parent:
        context = parent.settings.context
    names = config["configurable"].items()
    config = {key: value for key, value in config.items() if key not in ("run_id", "run_name")}
    config["configurable"] = {k: v for k, v in names if not k.startswith((TASK_KEY, "__pregel_"))}
    settings = Settings(config, context, saved, method.startswith("a"), method.endswith("stream"))
    if host := parent or current.get():
        settings = replace(settings, loop=host.settings.loop, depth=host.settings.depth)
    if settings.asynchronous:
        return replace(settings, loop=running_loop())
    if host and running_loop():  # which this call is about to block
        return replace(settings, loop=None, depth=settings.depth + 1)
    return settings
