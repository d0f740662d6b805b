"""The options of a run, which algorithms pass on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bsp_dask.errors import Error


@dataclass(frozen=True, kw_only=True)
class Options:
    """`run` describes them."""

    checkpoint: str | os.PathLike[str] | None = None
    checkpoint_every: int | None = None
    keep: int = 2
    resume: bool = False
    storage_options: Mapping[str, Any] | None = None
    max_supersteps: int | None = None
    progress: bool | None = None
    report: Any = None

    def __post_init__(self) -> None:
        for name in ("checkpoint_every", "keep", "max_supersteps"):
            value = getattr(self, name)
            if not (isinstance(value, int) and value > 0) and (value is not None or name == "keep"):
                raise Error(f"{name} must be a positive integer, not {value!r}.")
        if self.checkpoint is None and (self.resume or self.checkpoint_every):
            raise Error(
                "Resuming and saving need a folder. Name one with checkpoint= (--checkpoint)."
            )
        if self.checkpoint == "":
            raise Error("The checkpoint folder's name is empty. Name a folder, or leave it out.")
