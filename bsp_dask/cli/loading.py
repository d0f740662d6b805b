"""Importing the part of a command that computes. For a small graph, that is most of its time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, cast


def load(name: str, for_users_code: bool = False) -> ModuleType:
    """Import `bsp_dask.cli.NAME`, and end the pause in garbage collection that `__main__` began."""
    if not for_users_code:
        # If SciPy is installed, Dask imports much of it for sparse arrays and Fourier transforms.
        with _hidden("scipy"):
            import_module("dask.dataframe")
    module = import_module(f"bsp_dask.cli.{name}")
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    return module


@contextmanager
def _hidden(package: str) -> Iterator[None]:
    """In this block, importing the package raises `ImportError`, unless it is imported already."""
    sys.modules.setdefault(package, cast(Any, None))
    try:
        yield
    finally:
        if sys.modules[package] is None:
            del sys.modules[package]
