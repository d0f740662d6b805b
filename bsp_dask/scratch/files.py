"""Scratch files, mapped into memory. A file is removed when the last array in it is freed."""

import ctypes
import mmap
import threading
import weakref
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from time import sleep

import numpy as np
import psutil
import pyarrow as pa

from bsp_dask.scratch.space import PLANNED, current

ALIGNMENT = 64
TRIM_SECONDS = 0.05
M_MMAP_THRESHOLD = -3  # from malloc.h


def mapped_copies(buffers: Sequence[memoryview], writable: bool = False) -> list[np.ndarray]:
    """Write the buffers to one new file, and give the bytes of each as they are mapped from it."""
    space, spans = current(), []
    path = space.new_path()
    try:
        with open(path, "xb") as file:
            for buffer in buffers:
                file.write(bytes(-file.tell() % ALIGNMENT))
                spans.append(slice(file.tell(), file.tell() + file.write(buffer)))
        whole = np.asarray(_Mapping(path, writable))
    except BaseException as error:
        _unlink(path)
        if isinstance(error, OSError):
            raise space.no_room(error.strerror or error) from None
        raise
    return [whole[span] for span in spans]


def holds(address: int) -> bool:
    """Whether an address lies in a scratch file."""
    starts = _starts
    at = bisect_right(starts, address)
    mapping = _mappings.get(starts[at - 1]) if at else None
    return mapping is not None and address < mapping.address + mapping.size


def has_files() -> bool:
    return bool(_mappings)


def file_bytes() -> int:
    """The size of all scratch files that this process has now."""
    with _lock:
        return sum(mapping.size for mapping in _mappings.values())


class _Mapping:
    """The base of all arrays in a file. Arrow maps it: Python's `mmap` would keep it open."""

    def __init__(self, path: Path, writable: bool) -> None:
        with pa.memory_map(str(path), "r+") as file:
            self._buffer = file.read_buffer()
        self.address, self.size = self._buffer.address, self._buffer.size
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.size,),
            "data": (self.address, not writable),
        }
        weakref.finalize(self, _unlink, path)
        _register(self)


_mappings: weakref.WeakValueDictionary[int, _Mapping] = weakref.WeakValueDictionary()
_starts: list[int] = []  # of `_mappings` in order, when the last was added
_trimmer: threading.Thread | None = None  # it runs while there are mappings
_lock = threading.Lock()


def _register(mapping: _Mapping) -> None:
    global _starts, _trimmer
    with _lock:
        _mappings[mapping.address] = mapping
        _starts = sorted(_mappings)
        if not _trimmer and hasattr(mmap, "MADV_DONTNEED"):
            _trimmer = threading.Thread(target=_keep_trimming, name="bsp-scratch", daemon=True)
            _trimmer.start()


def _unlink(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a mapped file, until its folder is removed
        path.unlink()


def _keep_trimming() -> None:
    """Hand the pages that were read back to the system's file cache, when they fill the budget.

    The system could reclaim them anyway. But they count as resident, and Dask's nanny and job
    schedulers kill a process by that figure.
    """
    global _trimmer
    # glibc learns to keep freed blocks of up to 32 MB, which adds up to 100 MB for each thread.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 1 << 20)
    while True:
        sleep(TRIM_SECONDS)
        with _lock:
            if not _mappings:
                _trimmer = None
                return
        if psutil.Process().memory_info().rss > current().budget * PLANNED * 0.9:
            _trim()


def _trim() -> None:
    # Arrow returns freed memory only as it allocates more, which a paused worker never does.
    pa.default_memory_pool().release_unused()
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    with _lock:
        held = [*_mappings.values()]  # so none is unmapped, and its addresses reused, meanwhile
    for mapping in held:
        madvise(mapping.address, mapping.size, mmap.MADV_DONTNEED)
