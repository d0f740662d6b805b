from pathlib import Path

from tests.cli.support import rows


def test_the_kept_snapshots_are_listed_and_verified(cli):
    cli("run pagerank pair.csv --iterations 5 --checkpoint ck --checkpoint-every 2 --keep 3")
    listed = cli("snapshots ck").stdout
    assert listed.startswith("PageRank(damping=0.85, tolerance=1e-09, iterations=5")
    assert [row[:3] for row in rows(listed)[2:]] == [[n, "spread", "2"] for n in "245"]
    next(Path("ck").glob("superstep-00000004-*/vertices/*.parquet")).write_bytes(b"cut")
    verified = rows(cli("snapshots ck --verify").stdout)
    assert [row[-1] for row in verified[2:]] == ["whole", "damaged", "whole"]


def test_an_empty_folder_is_no_mistake_but_a_missing_one_is(cli, refused):
    assert "no snapshots" in cli("snapshots .").stdout
    assert "no checkpoint folder absent" in refused("snapshots absent")


def test_credentials_in_a_url_are_not_repeated(refused):
    assert "SECRET" not in refused("snapshots memory://me:SECRET@host/absent")
    assert "SECRET" not in refused("run degrees pair.csv -o memory://me:SECRET@host/out.json")
