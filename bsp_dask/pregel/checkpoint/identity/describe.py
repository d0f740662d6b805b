"""Parameters and calls as text that is equal exactly when their content is.

Short, plain data is spelled out, so that an error can show it. All else is a hash.
"""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping, Set
from itertools import islice
from types import NoneType
from typing import Any

import numpy as np
from dask.base import DaskMethodsMixin, tokenize

from bsp_dask.errors import ProgramError, SnapshotError
from bsp_dask.pregel.checkpoint.identity.content import Incomparable, digest
from bsp_dask.pregel.model.program import Call, Program
from bsp_dask.runtime.credentials import redact, redact_url

LONGEST = 200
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
    if (words and _CREDENTIAL.search(f"{name} {words}")) or any(map(_has_loose_password, words)):
        return f"<{type(value).__name__} {digest(text)}>"
    return text


def describe_call(call: Call, dask_texts: dict[str, str], *, strict: bool) -> str:
    """The text for a call's arguments. One that cannot be compared is an error only if `strict`.

    Describing a Dask collection computes it, so `dask_texts` caches those texts by Dask's token.
    """

    def text(name: str, value: Any) -> str:
        try:
            if not isinstance(value, DaskMethodsMixin):
                return describe(name, value, call.program)
            if (token := tokenize(value)) not in dask_texts:
                dask_texts[token] = describe(name, value, call.program)
            return dask_texts[token]
        except Incomparable as why:
            if strict:
                raise refusal(f"The argument {name!r} of {call.phase}", call.program, why) from None
            return f"<{type(value).__name__} that cannot be compared>"

    return ", ".join(f"{name}={text(name, value)}" for name, value in arguments_of(call))


def arguments_of(call: Call) -> list[tuple[str, Any]]:
    return sorted((call.arguments | ({"wake": True} if call.wake else {})).items())


def refusal(what: str, program: Program, why: Incomparable) -> SnapshotError:
    return SnapshotError(
        f"{what} in {type(program).__name__} cannot be compared between runs, which a checkpoint "
        f"needs: {why}. Pass plain data, such as a path or a list, and make the object where it is "
        "used; or run without a checkpoint."
    )


class Speller:
    """Spells data in a canonical form: sets and dicts sorted, arrays as lists, 1.0 as 1."""

    def brief(self, value: Any) -> str:
        """A long text, or one with a URL's credentials, is cut to its start and a hash."""
        try:
            text = self.text(value)
        except RecursionError:
            raise ProgramError(
                f"A parameter or argument of type {type(value).__name__} refers to itself, so runs "
                "cannot be compared by it. Pass plain data."
            ) from None
        shown = redact(text) if "://" in text else text
        if shown == text and len(text) <= LONGEST:
            return text
        return f"{shown[:40]}... ({hashlib.sha256(text.encode(errors='replace')).hexdigest()[:32]})"

    def text(self, value: Any) -> str:
        if isinstance(value, np.ndarray | np.generic):
            return self.text(value.tolist())
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return repr(int(value))
        if value is None or isinstance(value, int | float | str | bytes):
            return repr(value)
        if isinstance(value, Mapping):
            entries = (f"{self.text(key)}: {self.text(item)}" for key, item in value.items())
            return "{" + ", ".join(sorted(entries)) + "}"
        if isinstance(value, Set):
            return "{" + ", ".join(sorted(map(self.text, value))) + "}"
        if isinstance(value, list | tuple):
            return "[" + ", ".join(map(self.text, value)) + "]"
        return self.object_text(value)

    def object_text(self, value: Any) -> str:
        if is_spelled_by_fields(value):
            return f"{type(value).__name__}({self.text(fields_of(value))})"
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


brief = Speller().brief


def is_spelled_by_fields(value: Any) -> bool:
    return dataclasses.is_dataclass(value) or type(value).__repr__ is object.__repr__


def fields_of(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})


def _has_loose_password(word: str | bytes) -> bool:
    """Whether it is a URL with an unescaped password, of which `brief` would show some."""
    return "://" in (text := str(word)) and redact_url(text) != redact(text)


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
    """Whether spelling it out loses nothing, provided that its items are plain too."""
    if type(part) is np.ndarray:
        return part.size > 0 and part.dtype in (bool, np.int64, np.float64)
    if isinstance(part, np.generic):
        return part.dtype.kind in "biufU" and type(part.item()) in _SCALARS
    return type(part) in (*_SCALARS, dict, list, tuple, set, frozenset)
