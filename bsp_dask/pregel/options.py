"""The options of a run, which algorithms pass on."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import wraps
from numbers import Integral
from typing import Any, ParamSpec, TypedDict, TypeVar

from bsp_dask.errors import Error
from bsp_dask.runtime.watch.progress import OnSuperstep, Watcher, check_on_superstep

P = ParamSpec("P")
T = TypeVar("T")


class RunOptions(TypedDict, total=False):
    """The keywords that every algorithm passes on to `bsp.run`, which describes them."""

    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: int | None
    keep: int
    resume: bool
    storage_options: Mapping[str, Any] | None
    max_supersteps: int | None
    progress: bool | None
    report: str | os.PathLike[str] | Watcher | None
    on_superstep: OnSuperstep | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """`RunOptions`, checked and with their defaults."""

    checkpoint: str | os.PathLike[str] | None = field(default=None, repr=False)
    checkpoint_every: int | None = None
    keep: int = 2
    resume: bool = False
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    max_supersteps: int | None = None
    progress: bool | None = None
    report: Any = None
    on_superstep: OnSuperstep | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("checkpoint_every", "keep", "max_supersteps"):
            value = getattr(self, name)
            left_out = value is None and name != "keep"
            if not (left_out or (isinstance(value, Integral) and int(value) > 0)):
                raise Error(f"{name} must be a positive integer, not {value!r}.")
        if self.checkpoint is None and (self.resume or self.checkpoint_every):
            raise Error(
                "Resuming and saving need a folder. Name one with checkpoint= (--checkpoint)."
            )
        if self.checkpoint == "" or not isinstance(self.checkpoint, str | os.PathLike | None):
            given = "an empty string" if self.checkpoint == "" else type(self.checkpoint).__name__
            raise Error(f"checkpoint= (--checkpoint) takes a folder's path or URL, not {given}.")
        check_on_superstep(self.on_superstep)


def checks_options(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function that takes `**options: Unpack[RunOptions]`.

    An unknown keyword or a bad option is then refused before the function does any work.
    """
    parameters = inspect.signature(function).parameters.values()
    own = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]

    @wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> T:
        options: dict[str, Any] = {name: keywords[name] for name in keywords if name not in own}
        _refuse_unknown(options, function.__name__, own)
        Options(**options)
        return function(*args, **keywords)

    return checked


def _refuse_unknown(given: Iterable[str], function: str, own: Sequence[str]) -> None:
    options = [*RunOptions.__annotations__]
    for name in given:
        if name not in options:
            known = [*own, *options]
            longer = [each for each in known if each.startswith(name)]  # tol for tolerance
            meant = get_close_matches(name.lower(), known, n=1) or longer
            guess = f" Did you mean {meant[0]!r}?" if meant else ""
            raise Error(
                f"{function}() has no parameter {name!r}.{guess} It takes {', '.join(own)}, and "
                f"the options of a run: {', '.join(options)}."
            )
