"""Arrays in scratch files, for a process that is short of memory. Nothing here knows of Dask."""

from bsp_dask.scratch.arrays import empty, is_mapped, spill
from bsp_dask.scratch.files import file_bytes, has_files
from bsp_dask.scratch.space import Space, current, held_bytes, remove_all, use

__all__ = [
    "Space",
    "current",
    "empty",
    "file_bytes",
    "has_files",
    "held_bytes",
    "is_mapped",
    "remove_all",
    "spill",
    "use",
]
