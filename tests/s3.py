"""A local S3 server, and a bucket in it."""

import logging

import pytest


@pytest.fixture(scope="session")
def s3():
    """The URL of a bucket that all tests share, and the storage options that reach it."""
    import s3fs  # these take a second to import, and most tests need neither
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    options = {
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "key": "testing",
        "secret": "testing",
        "client_kwargs": {"region_name": "us-east-1"},
    }
    s3fs.S3FileSystem(**options).call_s3("create_bucket", Bucket="graphs")
    yield "s3://graphs", options
    server.stop()
