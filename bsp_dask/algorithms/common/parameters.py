"""Checks of the parameters that several algorithms take."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Literal

from bsp_dask.errors import Error

Direction = Literal["out", "in", "both"]
OPPOSITE: dict[str, Direction] = {"out": "in", "in": "out", "both": "both"}


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: int, least: int = 0) -> None:
    if not (isinstance(value, Integral) and value >= least):
        raise Error(f"{name} must be an integer of {least} or more, not {value!r}.")


def check_factor(name: str, value: float) -> None:
    if not 0 <= value < math.inf:
        raise Error(f"{name} must be finite and not negative, but is {value}.")
