import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from deltalake import DeltaTable

from bsp_dask.io.write import atomic as output
from bsp_dask.io.write import delta
from tests.cli.support import column

RANKS = pytest.approx({1: 0.350877, 2: 0.649123}, abs=1e-6)
RETRY = "run pagerank pair.csv --checkpoint ck --resume -o"


def test_an_existing_output_is_refused_before_reading(cli, refused):
    cli("run pagerank pair.csv --damping 0 -o out")
    message = refused("run pagerank pair.csv -o out")
    assert "--overwrite" in message
    assert "Read as" not in message
    cli("run pagerank pair.csv -o out --overwrite")
    assert column("out", "pagerank") == RANKS


@pytest.mark.parametrize(
    "flags",
    [
        "edges -o edges",
        "edges -o .",
        "edges -o edges/out",
        "pair.csv -o pair.csv",
        "edges --vertices pair.csv -o pair.csv",
        "edges -o out --checkpoint out/ck",
        "edges -o ck/out --checkpoint ck",
        "edges -o out --report out/run.html",
        "edges --checkpoint edges/ck",
        "pair.csv --report pair.csv",
    ],
)
def test_nothing_is_written_in_or_around_what_the_job_uses(refused, flags):
    Path("edges").mkdir()
    shutil.copy("pair.csv", "edges")
    message = refused(f"run pagerank {flags} --overwrite")
    assert "another place" in message
    assert "Read as" not in message
    assert sorted(map(str, Path().rglob("*"))) == ["edges", "edges/pair.csv", "pair.csv"]


def test_an_output_that_the_workers_cannot_see_is_refused(refused, client):
    line = "run pagerank pair.csv -o memory://results/out --scheduler"
    message = refused(line, client.scheduler.address)
    assert "do not share" in message
    assert "Read as" not in message


def test_guarded_cells_are_counted_even_when_quiet(cli):
    Path("formulas.csv").write_text("src,dst\n=1+1,@b\n@b,c\n")
    assert "2 cells" in cli("run pagerank formulas.csv -o out.csv --quiet").stderr
    assert pd.read_csv("out.csv")["id"].tolist() == ["'=1+1", "'@b", "c"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("out", ["out", "out.parquet", "out.csv.gz"])
def test_one_command_serves_retries_after_kills_around_publishing(cli, monkeypatch, out):
    publish = output._publish

    def just_before(*arguments):
        raise Killed

    def just_after(*arguments):
        publish(*arguments)
        raise Killed

    # Another partition count gives other bytes, so each try publishes a file of its own.
    for count, kill in enumerate([just_before, just_after, just_before]):
        monkeypatch.setattr(output, "_publish", kill)
        with pytest.raises(Killed):
            cli(f"{RETRY} {out} --partitions {count % 2 + 1}")
    monkeypatch.setattr(output, "_publish", publish)
    assert "resuming" in cli(f"{RETRY} {out}").stderr
    table = pd.read_csv(out) if "csv" in out else pd.read_parquet(out)
    assert table.set_index("id")["pagerank"].to_dict() == RANKS


def test_a_retry_replaces_no_other_jobs_output(cli, refused):
    cli("run pagerank pair.csv --damping 0 -o theirs")
    assert "Read as" not in refused(f"{RETRY} theirs")
    cli(f"{RETRY} ours")
    assert "--overwrite" in refused(f"{RETRY} theirs")
    cli("run pagerank pair.csv --damping 0 -o ours --overwrite")
    assert "--overwrite" in refused(f"{RETRY} ours")
    assert column("ours", "pagerank") == column("theirs", "pagerank") == {1: 0.5, 2: 0.5}


def test_another_job_with_the_same_folder_and_output_is_refused(cli, refused):
    cli(f"{RETRY} out")
    refused(f"{RETRY} out --damping 0.5")
    assert "damping" in refused(f"{RETRY} other --damping 0.5")
    assert "--resume" in refused("run pagerank pair.csv --checkpoint ck")
    Path("pair.csv").write_text("src,dst\n2,1\n")
    assert "another job" in refused(f"{RETRY} out")
    assert column("out", "pagerank") == RANKS


def test_a_job_and_its_retry_on_s3(cli, s3):
    bucket, options = s3
    flags = [f"--storage-option={key}={json.dumps(value)}" for key, value in options.items()]
    flags[0] = flags[0].replace('"', "")  # plain text needs no quotes
    edges = pd.read_csv("pair.csv")
    edges.to_parquet(f"{bucket}/cli/edges.parquet", storage_options=options)
    line = f"run pagerank {bucket}/cli/edges.parquet --checkpoint {bucket}/cli/ck --resume"
    for _ in range(2):
        cli(f"{line} -o {bucket}/cli/out.parquet", *flags)
    table = pd.read_parquet(f"{bucket}/cli/out.parquet", storage_options=options)
    assert table.set_index("id")["pagerank"].to_dict() == RANKS
    assert "PageRank" in cli(f"snapshots {bucket}/cli/ck", *flags).stdout


def test_a_retry_replaces_its_own_delta_table_and_no_other(cli, refused, monkeypatch):
    commit = delta.commit

    def just_after(*arguments):
        commit(*arguments)
        raise Killed

    Path("out").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(delta, "commit", just_after)
        with pytest.raises(Killed):
            cli(f"{RETRY} out --format delta")
    cli(f"{RETRY} out --format delta")
    table = DeltaTable("out").to_pyarrow_dataset().to_table().to_pandas()
    assert table.set_index("id")["pagerank"].to_dict() == RANKS
    cli("run pagerank pair.csv --damping 0 -o out --format delta --overwrite")
    assert "--overwrite" in refused(f"{RETRY} out --format delta")
