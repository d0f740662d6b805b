"""Tell Dask how large our values are. It would count each as 56 bytes, and never spill it."""

from typing import Any

from dask.sizeof import sizeof


class Sized:
    """Base of the dataclasses that hold a partition's arrays."""


@sizeof.register(Sized)
def _size(value: Any) -> int:
    # Dask's own rule for containers samples ten items, which misses a large one among small ones.
    if isinstance(value, Sized):
        return _size(vars(value))
    if isinstance(value, dict):
        return 64 + sum(map(_size, value.values()))
    if isinstance(value, list | tuple):
        return 64 + sum(map(_size, value))
    return getattr(value, "nbytes", 32)
