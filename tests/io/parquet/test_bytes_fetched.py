import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from werkzeug.serving import WSGIRequestHandler

from bsp_dask.io import read_graph
from bsp_dask.io.files import find
from bsp_dask.io.interchange.document import recognise
from bsp_dask.io.text.lines import HEAD

ROWS, GROUP = 40_000, 10_000


@pytest.fixture(scope="module")
def wide(s3):
    """The URL and the metadata of a file with 60 columns that a graph does not need."""
    rng = np.random.default_rng(0)
    rest = {f"x{n}": rng.random(ROWS) for n in range(60)}
    table = pa.table({"src": np.arange(ROWS), **rest, "dst": rng.permutation(ROWS)})
    table = table.append_column("type", pa.repeat("call", ROWS))  # it might hold a direction
    sink, url = pa.BufferOutputStream(), f"{s3[0]}/wide/part-0"
    pq.write_table(table, sink, row_group_size=GROUP)
    data = sink.getvalue()
    s3fs.S3FileSystem(**s3[1]).pipe_file(url, data.to_pybytes())
    return url, pq.read_metadata(pa.BufferReader(data))


@pytest.fixture
def sent(wide, monkeypatch):
    """The size of each answer to a GET, counted in the local S3 server."""
    sizes, send_header = [], WSGIRequestHandler.send_header

    def counted(handler, name, value):
        if handler.command == "GET" and name.lower() == "content-length":
            sizes.append(int(value))
        send_header(handler, name, value)

    monkeypatch.setattr(WSGIRequestHandler, "send_header", counted)
    return sizes


@pytest.mark.parametrize(("filters", "groups"), [(None, 4), (f"src<{2 * GROUP}", 2)])
def test_two_columns_cost_about_their_bytes(wide, s3, sent, filters, groups):
    url, metadata = wide
    chunks = [metadata.row_group(n).column(at) for n in range(groups) for at in (0, 61)]
    needed = sum(chunk.total_compressed_size for chunk in chunks)
    graph = read_graph(url, filters=filters, storage_options=s3[1])
    assert graph.num_edges == groups * GROUP
    # The footer is fetched once to plan, and once to read.
    assert needed <= sum(sent) - 2 * metadata.serialized_size < 1.05 * needed


def test_the_format_of_a_text_file_is_told_from_its_head(s3, sent):
    url = f"{s3[0]}/long.csv"
    s3fs.S3FileSystem(**s3[1]).pipe_file(url, b"1,2\n" * HEAD)
    (file,) = find(url, s3[1])
    sent.clear()
    assert recognise(file, None) is None
    assert sum(sent) == HEAD
