"""The options of a run, which algorithms pass on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any

from bsp_dask.errors import Error


@dataclass(frozen=True, kw_only=True)
class Options:
    """See the docstring of `bsp.run`."""

    checkpoint: str | os.PathLike[str] | None = field(default=None, repr=False)
    checkpoint_every: int | None = None
    keep: int = 2
    resume: bool = False
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    max_supersteps: int | None = None
    progress: bool | None = None
    report: Any = None

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        known = [option.name for option in fields(Options)]
        if unknown := sorted(given.keys() - known):
            raise Error(f"{unknown[0]!r} is no parameter here. The options of a run are {known}.")
        return Options(**given)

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
            raise Error(
                f"checkpoint= (--checkpoint) takes a folder's path or URL, not {self.checkpoint!r}."
            )
