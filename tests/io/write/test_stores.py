import threading

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.ftp import FTPFileSystem
from fsspec.implementations.local import LocalFileSystem

import bsp_dask as bsp
from bsp_dask.runtime import storage
from tests.io.write.test_write import result


class Disk(DirFileSystem):
    """A store of its own kind, which workers share."""

    protocol, async_impl, cachable = "mock", False, False

    def __init__(self, root):
        super().__init__(root, LocalFileSystem())


class CopiesLater(Disk):
    """Like Azure's, the copy is empty until it is done, and fails if its source goes."""

    def cp_file(self, source, destination):
        self.makedirs(self._parent(destination), exist_ok=True)
        self.pipe_file(destination, b"")
        threading.Timer(0.1, super().cp_file, (source, destination)).start()


class NeverCopies(Disk):
    def cp_file(self, source, destination):
        self.pipe_file(destination, b"")


class CannotCopy(Disk):
    cp_file = fsspec.AbstractFileSystem.cp_file


class WritesOnce(Disk):
    def pipe_file(self, path, value):
        super().pipe_file(path, value, mode="create")


class Ftp(CannotCopy, FTPFileSystem):
    _intrans = False
    _get_kwargs_from_urls = staticmethod(lambda url: {})
    _strip_protocol = classmethod(lambda cls, path: Disk._strip_protocol(path))

    def __init__(self, root):
        self.path, self.fs, self.dircache = root, LocalFileSystem(), {}

    def __del__(self):
        pass


def options(store, folder):
    fsspec.register_implementation("mock", store, clobber=True)
    (folder / "bucket").mkdir()
    return {"storage_options": {"root": str(folder)}}


def test_a_copy_in_the_background_is_waited_for(tmp_path, scheduler):
    how = options(CopiesLater, tmp_path)
    for rows in (3, 4):
        bsp.write(result(rows), "mock://bucket/out", overwrite=True, **how)
        assert pd.read_parquet(tmp_path / "bucket/out")["rank"].tolist() == [rows] * rows
    assert [path.name for path in (tmp_path / "bucket").rglob("*")] == ["out", "part.0.parquet"]


@pytest.mark.parametrize(
    ("store", "message"), [(NeverCopies, "not finished copying"), (CannotCopy, "cannot copy")]
)
def test_an_output_that_could_not_be_published_is_refused(tmp_path, monkeypatch, store, message):
    monkeypatch.setattr(storage, "LONGEST_COPY", 0.05)
    with pytest.raises(bsp.Error, match=message):
        bsp.check_output("mock://bucket/out", **options(store, tmp_path))
    assert not [*(tmp_path / "bucket").iterdir()]


@pytest.mark.parametrize(("store", "message"), [(WritesOnce, "Cannot write in"), (Ftp, "FTP")])
def test_a_checkpoint_that_could_not_be_saved_is_refused(tmp_path, scheduler, store, message):
    graph = bsp.Graph(pd.DataFrame({"src": [1], "dst": [2]}))
    with pytest.raises(bsp.Error, match=message):
        bsp.degrees(graph, checkpoint="mock://bucket/run", **options(store, tmp_path))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
