import pandas as pd
import pytest

import bsp_dask as bsp
from bsp_dask.algorithms.pagerank import PageRank
from bsp_dask.errors import Error
from bsp_dask.runtime import log
from bsp_dask.runtime.credentials import redact_url
from bsp_dask.runtime.storage import locate, reporting


@pytest.mark.parametrize(
    ("url", "options", "secret"),
    [
        ("memory://ann:hunter2@host/a", None, "hunter2"),
        ("memory://ann:with/slash and@sign@host/a", None, "with/slash and@sign"),
        ("memory://ann:first@rest/of@host/a", None, "rest/of"),
        ("memory://ann:hunter2/rest@host/a", None, "hunter2"),
        ("memory://ann:p%40ssword@host/a", None, "p@ssword"),
        ("memory://host/a?X-Amz-Signature=0123abcd&v=1", None, "0123abcd"),
        ("memory://a", {"secret": "abc/def+ghi"}, "abc%2Fdef%2Bghi"),
        ("memory://a", {"password": 271828}, "271828"),
        ("memory://a", {"client_kwargs": {"aws_session_token": "FwoGZXIv"}}, "FwoGZXIv"),
        ("memory://a", {"headers": {"Authorization": "Bearer eyJhbGci"}}, "eyJhbGci"),
        ("memory://a", {"connection_string": "AccountName=a;AccountKey=Zm9v=="}, "Zm9v=="),
        ("memory://a", {"auth": ("ann", b"opensesame")}, "opensesame"),
    ],
)
def test_a_secret_reaches_neither_the_log_nor_the_error_of_a_store(caplog, url, options, secret):
    locate(url, options)
    log.warning("Cannot read %s: %s", url, OSError(f"the server refused '{secret}'"))
    with pytest.raises(Error) as failure, reporting("read"):
        raise ValueError(f"the server refused '{secret}'")
    for text in caplog.text, str(failure.value):
        assert "the server refused '***'" in text
        assert secret not in text


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr et@x@bucket/a", "s3://bucket/a"),
        ("zip://a.csv::ftp://ann:se/c::ret@host/a.zip", "zip://a.csv::ftp://host/a.zip"),
        ("ftp://ann:se?cr=et@host/a", "ftp://***"),
        ("http://host:80/a?mail=ann@host&sig=secret", "http://***"),
        ("https://token@host/a?sig=secret", "https://host/a"),
        ("http://host:80/a", "http://host:80/a"),
        ("s3://bucket/12:00/ann@host", "s3://bucket/12:00/ann@host"),
        ("why?/day=1", "why?/day=1"),
    ],
)
def test_a_url_is_shown_without_its_credentials(url, shown):
    assert redact_url(url) == shown


def test_what_is_no_secret_stays_readable(caplog):
    options = {"anon": False, "endpoint_url": "http://minio:9000", "region_name": "eu-west-1"}
    locate("memory://bucket/a", options | {"key": "in", "secret": ""})
    log.warning(message := "Is http://minio:9000 inside eu-west-1? anon is False, at 100%.")
    assert caplog.messages == [message]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda graph, url: bsp.resume(url, PageRank()),
        lambda graph, url: bsp.run(url, PageRank()),
        lambda graph, url: bsp.pagerank(url),
        lambda graph, url: bsp.pagerank(graph, checkpoint=[url]),
        lambda graph, url: bsp.pagerank(graph, report=url.encode()),
    ],
)
def test_a_url_in_the_wrong_place_is_not_quoted(mistake):
    graph = bsp.Graph(pd.DataFrame({"src": [1], "dst": [2]}))
    with pytest.raises(Error, match=r"not (str|list|bytes)") as raised:
        mistake(graph, "memory://ann:misplaced@host/a")
    assert "misplaced" not in str(raised.value)
