"""Which failures of a node are tried again, and after how long."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bsp_dask.errors import Error, ProgramError
from bsp_dask.workflow.nodes.interop import is_loaded_instance
from bsp_dask.workflow.types import from_langgraph, listed

_PERMANENT = (ArithmeticError, Error, ImportError, LookupError, NameError, OSError, ReferenceError,
              RuntimeError, StopAsyncIteration, StopIteration, SyntaxError, TypeError,
              ValueError)  # fmt: skip


class NodeTimeoutError(TimeoutError):
    """An attempt took longer than its node's `timeout`."""


def is_transient(error: Any) -> bool:
    """LangGraph's rule: lost connections, servers' errors, and errors of unknown kinds."""
    if is_loaded_instance(error, "httpx", "HTTPStatusError"):
        return bool(500 <= error.response.status_code < 600)
    if is_loaded_instance(error, "requests", "HTTPError"):
        return not error.response  # which is false for every status from 400
    transient = ConnectionError, NodeTimeoutError
    return isinstance(error, transient) or not isinstance(error, _PERMANENT)


@dataclass(frozen=True)
class RetryPolicy:
    """`retry_on` is exception classes or a predicate."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: Any = is_transient

    def covers(self, error: Exception) -> bool:
        rules = listed(self.retry_on)
        return any(isinstance(error, r) if isinstance(r, type) else r(error) for r in rules)

    def pause(self, attempt: int) -> float | None:
        """Seconds to wait after a failed attempt, counted from 1, or None to give up."""
        if attempt >= self.max_attempts:
            return None
        seconds = self.initial_interval * self.backoff_factor ** min(attempt - 1, 100)
        return min(seconds, self.max_interval) * (random.uniform(1, 1.5) if self.jitter else 1)


def as_policies(given: Any) -> list[RetryPolicy]:
    """A list, from None, one policy or several. They may be LangGraph's."""
    if from_langgraph(given, "RetryPolicy"):
        fields = given._asdict()
        if given.retry_on is given._field_defaults["retry_on"]:
            del fields["retry_on"]  # it does not know our timeouts
        given = RetryPolicy(**fields)
    if isinstance(given, list | tuple):
        return [policy for item in given for policy in as_policies(item)]
    if not isinstance(given, RetryPolicy | None):
        raise ProgramError(f"retry_policy is a RetryPolicy or a list of them, not {given!r}.")
    return [given] if given else []


def pause_after(error: Exception, attempt: int, policies: Sequence[RetryPolicy]) -> float | None:
    """The first policy that covers the error decides."""
    return next((policy.pause(attempt) for policy in policies if policy.covers(error)), None)
