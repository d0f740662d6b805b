"""Checks of the parameters that several algorithms take."""

import math
from numbers import Integral

from bsp_dask.errors import Error


def check_count(name: str, value: int, least: int = 0) -> None:
    if not (isinstance(value, Integral) and value >= least):
        raise Error(f"{name} must be an integer of {least} or more, not {value!r}.")


def check_factor(name: str, value: float) -> None:
    if not 0 <= value < math.inf:
        raise Error(f"{name} must be finite and not negative, but is {value}.")
