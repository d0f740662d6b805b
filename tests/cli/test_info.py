from pathlib import Path

import pytest

from tests.cli.support import rows


@pytest.mark.parametrize("partitions", [1, 3])
def test_counts_and_degrees(cli, partitions):
    Path("edges.csv").write_text("From,To\n1,2\n3,3\n1,2\n2,1\n1,4\n1,2\n")
    Path("all.csv").write_text("id\n1\n2\n3\n4\n5\n")
    result = cli(f"info edges.csv --vertices all.csv --partitions {partitions}")
    assert not result.stderr
    for fact in (
        "ends in columns 'From' and 'To', no weights",
        "5 vertices with integer ids, 6 directed edges",
        "1 loop, 2 repeated edges, 1 isolated vertex.",
        "The mean degree is 2.40, the highest 5.",
    ):
        assert fact in result.stdout
    histogram = [row[:2] for row in rows(result.stdout)[-4:]]
    assert histogram == [["0", "1"], ["1", "1"], ["2-3", "1"], ["4-7", "2"]]


@pytest.mark.parametrize(
    ("file", "facts"),
    [
        ("netscience.mtx", ["1,589 vertices", "2,742 undirected edges", "128 isolated"]),
        ("ca-GrQc.txt", ["5,242 vertices", "12 loops"]),
    ],
)
def test_the_published_figures(cli, shared, file, facts):
    printed = cli("info", shared / "graphs" / file).stdout
    assert [fact for fact in facts if fact not in printed] == []
