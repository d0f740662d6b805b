"""Copies, which keep a user's function from changing what others see."""

import pickle
from contextlib import suppress
from copy import deepcopy
from typing import Any

from bsp_dask.errors import ProgramError

_IMMUTABLE = {bool, bytes, float, int, str, type(None)}


def copied(value: Any) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    # Pickle is quicker, and unlike `deepcopy` it reaches the lists in a frame's cells.
    with suppress(Exception):
        return pickle.loads(pickle.dumps(value))
    try:
        return deepcopy(value)
    except TypeError as error:
        raise ProgramError(
            f"Each task gets a copy of its input, but: {error}. Keep clients, locks and graphs out "
            "of the state and of Sends; make them inside the node."
        ) from error
