import gc
import os
from pathlib import Path

import dask
import pytest
from distributed import Client
from hypothesis import HealthCheck, settings

from bsp_dask.runtime import credentials
from tests.processes import forked_cluster
from tests.s3 import s3  # noqa: F401

# Set before any process starts, so that none asks a cloud's metadata service for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
gc.set_threshold(20_000)  # at Python's 700, collections take a tenth of the time

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_collection_finish():
    """Modules and tests live to the end, so no collection needs to visit them again."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of real graphs that lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real graphs in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def two_workers():
    with forked_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(two_workers):
    """The active client of two worker processes that tests share, so kill none of them."""
    with Client(two_workers) as client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    """Run the test on threads, and again on the cluster."""
    if request.param == "cluster":
        request.getfixturevalue("client")
    return request.param


@pytest.fixture(params=[True, False], ids=["serial", "distributed"])
def serial(request):
    """Run the test with serial finishing, and again without."""
    with dask.config.set({"bsp.serial": request.param}):
        yield request.param


@pytest.fixture(autouse=True)
def _no_secrets_yet(monkeypatch):
    """One test's storage options must not be hidden in the messages of another."""
    monkeypatch.setattr(credentials, "_secrets", set())


@pytest.fixture(autouse=True)
def _no_scheduler_is_left_behind():
    """Dask restores its setting only if clients close in order. Blame the test that broke that."""
    yield
    assert dask.config.config.pop("scheduler", None) is None
