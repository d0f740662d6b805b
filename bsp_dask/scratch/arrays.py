"""Moving arrays to scratch files. They stay ordinary NumPy and Arrow arrays."""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from bsp_dask.scratch.files import holds, mapped_copies
from bsp_dask.scratch.space import current

# Fewer bytes than this are not worth a file.
LEAST_BYTES = 1 << 18


def spill(arrays: Sequence[Any]) -> list[Any]:
    """Equal, read-only arrays or Arrow tables, whose bytes lie in scratch files.

    If they are too small for a file they are copied, so that no slice keeps a large array alive.
    """
    # Pickle only takes the arrays apart here, whatever their types. The file has their bare bytes.
    parts: list[pickle.PickleBuffer] = []
    shapes = pickle.dumps(arrays, protocol=5, buffer_callback=parts.append)
    buffers = [pa.py_buffer(part.raw()) for part in parts]
    moving = {(b.address, b.size): memoryview(b) for b in buffers if not holds(b.address)}
    large = sum(size for _, size in moving) >= LEAST_BYTES
    copies = mapped_copies([*moving.values()]) if large else map(bytes, moving.values())
    moved: dict[tuple[int, int], Any] = dict(zip(moving, copies))
    return pickle.loads(shapes, buffers=[moved.get((b.address, b.size), b) for b in buffers])


def is_mapped(array: np.ndarray | pa.Array | pa.ChunkedArray | pa.Table) -> bool:
    """Whether the array lies in a scratch file."""
    if isinstance(array, np.ndarray):
        return holds(array.__array_interface__["data"][0])
    if isinstance(array, pa.Array):
        return any(holds(buffer.address) for buffer in array.buffers() if buffer)
    parts = array.columns if isinstance(array, pa.Table) else array.chunks
    return all(is_mapped(part) or not part.nbytes for part in parts) and array.nbytes > 0


def empty(size: int, dtype: npt.DTypeLike) -> np.ndarray:
    """`np.empty`. An array that would take much of a task's memory may be in a scratch file.

    Such arrays come of a hub, whose edges no choice of partitions can divide.
    """
    space, length = current(), size * np.dtype(dtype).itemsize
    if length < space.working_bytes // 10 or not space.is_short(length):
        return np.empty(size, dtype)
    zeros = np.zeros(length, np.uint8)  # they take no memory, since they are only read
    return mapped_copies([zeros.data], writable=True)[0].view(dtype)
