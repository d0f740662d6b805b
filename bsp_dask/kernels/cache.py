"""Numba's cache on disk, with checksums, so that a damaged entry is compiled again.

Numba raises on a truncated file, and would run the machine code of a garbled one.
"""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


class CheckedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)
        self._is_ours = str(function.__module__).startswith("bsp_dask.")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler and SciPy's BLAS, which only a miss needs.

        Machine code needs just the symbols that it links to. Of those, Numba's refresh registers
        only the allocator and the secret of `hash`, which tests/cli/test_commands.py checks.
        A user's kernel may link to any of Numba's extensions.
        """
        if not self._is_ours:
            return super().load_overload(sig, target_context)
        rtsys.initialize(target_context)
        import_module("numba.cpython.hashing")
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class _CheckedFiles(IndexDataCacheFile):
    """Each file ends in a checksum, which `pickle` ignores. A file that fails it counts as absent.

    A new index reuses the names of old data files, so each of those also holds its own key.
    """

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # on a full disk, the kernel still runs
            super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            file.write(content.getvalue() + _checksum(content.getvalue()))


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return content[-4:] == _checksum(content[:-4])


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, 1).to_bytes(4)  # from 0, four zero bytes would pass as a file
