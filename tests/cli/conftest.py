import shlex
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from click.testing import CliRunner

from bsp_dask.cli import main
from tests.processes import forking


@pytest.fixture(autouse=True)
def _folder(monkeypatch, tmp_path):
    """Each test runs in a folder of its own, with the edge 1 -> 2 in `pair.csv`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("pair.csv").write_text("src,dst\n1,2\n")


@pytest.fixture
def cli():
    """Run a command line in this process, and check its exit code. Its workers are forked."""

    def cli(line, *more, code=0):
        words = [*shlex.split(line), *map(str, more)]
        with forking() if "--workers" in words else nullcontext():
            result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return cli


@pytest.fixture
def refused(cli):
    """The message for a command line that has a mistake."""

    def refused(line, *more):
        result = cli(line, *more, code=2)
        assert not result.stdout
        assert "Traceback" not in result.stderr
        assert result.stderr.count("Error: ") == 1
        return result.stderr

    return refused
