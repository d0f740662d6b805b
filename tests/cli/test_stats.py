import json
import re
from pathlib import Path

import psutil
import pytest

from tests.cli.support import DATA

PROGRAM = """
import json, os, shutil, signal
from dataclasses import dataclass
from pathlib import Path
import bsp_dask as bsp

@dataclass(frozen=True)
class Trouble(bsp.Program):
    def master(self):
        for number in range(4):
            yield bsp.Call(self.ping)
            if number == 1 and (trouble := Path("trouble")).exists():
                code = trouble.read_text()
                trouble.unlink()
                exec(code)

    @bsp.phase(sends=bsp.Sum("int64"))
    def ping(self, v, mail):
        v.send_to_neighbors(1)
"""
RUN = "run trouble.py:Trouble pair.csv --stats logs/stats.json"


@pytest.fixture(autouse=True)
def _program(_folder):
    Path("trouble.py").write_text(PROGRAM)


def stats(*names, path="logs/stats.json"):
    found = json.loads(Path(path).read_text())
    return [found[name] for name in names] if names else found


def test_a_finished_run_has_every_field_of_the_manual(cli):
    Path("trouble").write_text("shutil.copy('logs/stats.json', 'meanwhile.json')")
    cli(f"{RUN} -o out.csv --partitions 2")
    found = stats()
    assert stats("outcome", path="meanwhile.json") == ["running"]
    assert stats("algorithm", "input", "outcome") == ["Trouble", ["pair.csv"], "finished"]
    assert stats("supersteps", "messages", "snapshots", "recoveries") == [4, 4, 0, 0]
    assert [*found["graph"].values()] == [2, 1, True, False, 2]
    assert found["outputs"] == [{"path": str(Path("out.csv").resolve()), "rows": 2}]
    total = found["seconds"].pop("total")
    assert 0 < total == pytest.approx(sum(found["seconds"].values()), abs=0.01)
    assert found["peak_memory"]["driver"] > psutil.Process().memory_info().rss / 2
    assert [path.name for path in Path("logs").iterdir()] == ["stats.json"]
    manual = (DATA.parent / "docs/monitoring.md").read_text("utf-8").partition("| field |")[2]
    assert re.findall(r"^\| `(\w+)`", manual, re.MULTILINE) == [*found]


def test_ctrl_c_and_the_resumed_run_are_both_recorded(cli, monkeypatch):
    monkeypatch.setattr("bsp_dask.cli.exits._exit_now", lambda code: None)
    Path("trouble").write_text("signal.raise_signal(signal.SIGINT)")
    line = f"{RUN} --checkpoint job --checkpoint-every 100 --resume"
    cli(line, code=130)
    assert stats("outcome", "stage", "error") == ["stopped", "compute", None]
    assert stats("supersteps", "snapshots", "last_snapshot", "resumed_after") == [2, 2, 1, None]
    cli(line)
    assert stats("outcome", "supersteps", "messages", "resumed_after") == ["finished", 4, 2, 1]


def test_a_lost_worker_is_counted_and_the_others_are_measured(cli):
    Path("trouble").write_text(
        "from distributed import get_client\n"
        "from tests.pregel.checkpoint.cluster import kill_and_wait\n"
        "kill_and_wait(get_client())"
    )
    cli(f"{RUN} --workers 2 --partitions 2")
    assert stats("outcome", "supersteps", "messages", "resumed_after") == ["finished", 4, 4, None]
    assert stats()["recoveries"] >= 1
    assert min(stats()["peak_memory"]["workers"].values()) > 10**7


def test_a_failure_is_recorded_without_credentials(cli):
    Path("trouble").write_text("raise KeyError('s3://ann:hunter2/x@b/k?sig=abc with opensesame')")
    shown = cli(f"{RUN} --storage-option secret=opensesame", code=1).stderr
    assert not re.search("hunter2|abc|opensesame", shown)
    assert stats("outcome", "stage", "supersteps") == ["failed", "compute", 1]
    assert stats()["error"]["type"] == "KeyError"
    assert "s3://b/k with ***" in stats()["error"]["message"]

    cli("run degrees memory://ann:hunter/2@host/e.csv?sig=abc --stats logs/stats.json", code=2)
    assert stats("outcome", "stage", "graph") == ["failed", "read", None]
    assert not re.search("hunter|abc", Path("logs/stats.json").read_text())


@pytest.mark.parametrize(
    "line",
    [
        "info {}",
        "snapshots {}",
        "run degrees pair.csv -o {}.zip",
        "run degrees pair.csv --report {}",
        "run degrees pair.csv --stats {}",
    ],
)
@pytest.mark.parametrize("scheme", ["memory", "ftp"])  # FTP takes "hunter" for a bad port
def test_an_error_does_not_show_an_unescaped_password(cli, line, scheme):
    message = cli(line.format(f"{scheme}://ann:hunter/sesame@127.0.0.1/edges"), code=2).stderr
    assert "127.0.0.1/edges" in message
    assert not re.search("hunter|sesame", message)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pagerank pair.csv --damping high --stats logs/stats.json", "'--damping'"),
        ("degrees pair.csv --storage-opton key=opensesame --stats=logs/stats.json", "opton"),
        ("bfs pair.csv --stats logs/stats.json", "'--source'"),
        ("'memory://ann:open sesame@host/a' --stats logs/stats.json", "'memory://host/a'"),
        ("absent.py pair.csv --stats logs/stats.json", "absent.py"),
    ],
)
def test_a_mistake_replaces_the_statistics_of_an_earlier_run(cli, refused, line, cause):
    cli(RUN)
    message = refused(f"run {line}")
    assert stats("outcome", "stage") == ["failed", "start"]
    for text in message, stats()["error"]["message"]:
        assert cause in text
    assert "sesame" not in message + json.dumps(stats())


def test_a_mistake_writes_statistics_only_where_a_run_would(refused):
    for path in "pair.csv", "out/stats.json", "logs/stats.json":
        refused("run degrees pair.csv --output=out --wrong --stats", path)
    assert Path("pair.csv").read_text() == "src,dst\n1,2\n"
    assert not Path("out").exists()
    assert stats("outcome") == ["failed"]


def test_the_route_to_a_target_is_not_counted(cli):
    Path("chain.csv").write_text("src,dst\n" + "".join(f"{n},{n + 1}\n" for n in range(40)))
    line, counts = "run shortest-paths chain.csv --source 0 --stats logs/stats.json", []
    for flags in "", "--target 40":
        cli(f"{line} {flags}")
        counts.append(stats("supersteps", "messages"))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--stats trouble.py", "is not the statistics of a run"),
        ("--stats trouble.py/stats.json", "File exists|Not a directory"),
        ("--stats .", "overlaps the input"),
        ("--stats logs/", "local file"),
        ("--stats memory://stats.json", "local file"),
        ("--stats edges/stats.json", "overlaps the input"),
        ("--stats day-1.json", "overlaps the input"),
        ("--stats out/stats.json -o out", "overlaps --output"),
        ("--stats run --report run", "overlaps --report"),
        ("--stats job --checkpoint job", "overlaps --checkpoint"),
    ],
)
def test_a_bad_path_is_refused_before_the_input_is_read(refused, flags, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(f"statistics .*({cause})", refused(f"run degrees edges day-* {flags}"))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_run_outlasts_its_statistics(cli, caplog):
    Path("trouble").write_text("shutil.rmtree('logs'); Path('logs').touch()")
    assert "2 vertices" in cli(RUN).stdout
    assert "Cannot write the statistics" in caplog.text
