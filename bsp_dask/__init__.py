"""Pregel, the bulk-synchronous "think like a vertex" model, on Dask DataFrames."""

# NetworkX imports this package to find its backend, and must not wait for Dask and Numba. So the
# names are listed in api.py, which is imported when the first of them is used.

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bsp_dask import algorithms as algorithms
    from bsp_dask import errors as errors
    from bsp_dask.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        public = name.isidentifier() and not name.startswith("_")
        if public and find_spec(f"{__name__}.{name}"):
            if name in ("algorithms", "graph", "io", "pregel", "report", "testing"):
                # Two threads that enter a package at once can deadlock. They queue for api instead.
                import_module(f"{__name__}.api")
            return import_module(f"{__name__}.{name}")
        if public or name == "__all__":
            _load()
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        _load()
        return [*globals()]

    def _load() -> None:
        api = vars(import_module(f"{__name__}.api"))
        names = {name: value for name, value in api.items() if not name.startswith("_")}
        for name, value in {**names, "__all__": sorted(names)}.items():
            globals().setdefault(name, value)
