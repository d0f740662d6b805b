"""Choosing the source that reads some files. A new input format is added here."""

from collections.abc import Sequence
from functools import partial

from bsp_dask.io.files import File
from bsp_dask.io.interchange.document import recognise
from bsp_dask.io.interchange.source import open_interchange
from bsp_dask.io.parquet.source import ParquetSource, is_parquet
from bsp_dask.io.selection import Request
from bsp_dask.io.source import Source
from bsp_dask.io.text.options import TextOptions
from bsp_dask.io.text.source import TextSource
from bsp_dask.io.write.target import protect
from bsp_dask.runtime import Each, each, gather, recovering


def open_source(files: Sequence[File], request: Request, options: TextOptions) -> Source:
    protect(files)
    # An empty file holds no rows, unless it is meant to be Parquet: then it is broken.
    files = [f for f in files if f.size != 0 or f.path.lower().endswith(".parquet")] or files
    if is_parquet(files[0]) or any(file.path.lower().endswith(".parquet") for file in files):
        return recovering(partial(ParquetSource, files, request))
    return recovering(partial(_open_by_content, files, request, options))


def _open_by_content(files: Sequence[File], request: Request, options: TextOptions) -> Source:
    formats = gather(each("read-format", recognise, Each(files), options.encoding))
    if any(formats):
        return open_interchange(files, formats, request, options)
    return TextSource(files, request, options)
