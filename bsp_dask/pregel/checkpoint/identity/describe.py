"""Parameters and calls as text that is equal exactly when their content is.

Short, plain data is spelled out, so that an error can show it. All else is a hash.
"""

import re
from collections.abc import Iterator
from itertools import islice
from types import NoneType
from typing import Any

import numpy as np

from bsp_dask.errors import SnapshotError
from bsp_dask.pregel.checkpoint.identity.content import Incomparable, digest
from bsp_dask.pregel.checkpoint.identity.spelling import LONGEST, brief, spell_call
from bsp_dask.pregel.model.program import Call, Program

_SCALARS = {NoneType, bool, int, float, str, bytes}
_CREDENTIAL = re.compile(
    r"passw|pwd|secret|token|credential|auth|(api|access|account|private).?key", re.I
)


def describe(name: str, value: Any, program: Program) -> str:
    """The text for the parameter or argument of this name. It may raise `Incomparable`."""
    parts = [*islice(_parts(value), LONGEST)]
    if len(parts) == LONGEST or not all(map(_is_plain, parts)):
        return f"<{type(value).__name__} {digest(value, program)}>"
    text, words = brief(value), [part for part in parts if isinstance(part, str | bytes)]
    if words and _CREDENTIAL.search(f"{name} {words}"):
        return f"<{type(value).__name__} {digest(text)}>"
    return text


def describe_call(call: Call, *, strict: bool = False) -> str:
    """An argument that cannot be compared is refused if `strict`, and else described as such."""

    def text(name: str, value: Any) -> str:
        try:
            return describe(name, value, call.program)
        except Incomparable as why:
            if strict:
                raise refusal(f"The argument {name!r} of {call.phase}", call.program, why) from None
            return f"<{type(value).__name__} that cannot be compared>"

    return spell_call(call, text)


def refusal(what: str, program: Program, why: Incomparable) -> SnapshotError:
    return SnapshotError(
        f"{what} in {type(program).__name__} cannot be compared between runs, which a checkpoint "
        f"needs: {why}. Pass plain data, such as a path or a list, and make the object where it is "
        "used; or run without a checkpoint."
    )


def _parts(value: Any) -> Iterator[Any]:
    """The value and all within it, breadth first, so that a cycle needs no recursion."""
    queue = [value]
    for part in queue:
        yield part
        if type(part) is dict:
            queue += [*islice(part, LONGEST), *islice(part.values(), LONGEST)]
        elif type(part) in (list, tuple, set, frozenset):
            queue += islice(part, LONGEST)
        elif type(part) is np.ndarray:
            queue += part.flat[:LONGEST].tolist()


def _is_plain(part: Any) -> bool:
    """Whether its spelling says all about it, given that of its items."""
    if type(part) is np.ndarray:
        return part.size > 0 and part.dtype in (bool, np.int64, np.float64)
    if isinstance(part, np.generic):
        return part.dtype.kind in "biufU" and type(part.item()) in _SCALARS
    return type(part) in (*_SCALARS, dict, list, tuple, set, frozenset)
