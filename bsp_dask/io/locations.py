"""From what the user names as the input to the source that reads it."""

from bsp_dask.io.files import find
from bsp_dask.io.formats import open_source
from bsp_dask.io.selection import Request
from bsp_dask.io.source import Source
from bsp_dask.io.text.options import TextOptions
from bsp_dask.runtime.storage import Location, StorageOptions


def open_location(
    location: Location, request: Request, options: TextOptions, storage_options: StorageOptions
) -> Source:
    return open_source(find(location, storage_options), request, options)
