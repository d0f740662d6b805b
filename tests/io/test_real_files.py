"""Graphs as they are distributed, with the counts that their publishers or NetworkX give."""

import json

import pytest

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from tests.io.graphs import edges

PEOPLE = {"src": "Person1Id", "dst": "Person2Id"}


@pytest.mark.parametrize(
    ("name", "options", "vertices", "rows"),
    [
        ("parquet/gnutella31.parquet", {}, 62_586, 147_892),
        ("parquet/graphar-ldbc-knows", {}, 807, 6_626),
        ("parquet/spark-player_follow_player.parquet", {}, 44, 81),
        ("parquet/duckdb-snb-person_knows_person.parquet", PEOPLE, 39, 83),
        ("parquet/polars-follows.parquet", {}, 1_000, 10_066),
        ("graphs/wiki-Vote.txt", {}, 7_115, 103_689),
        ("graphs/ca-GrQc.txt", {}, 5_242, 28_980),
        ("graphs/soc-sign-bitcoinotc.csv.gz", {"src": 0, "dst": 1}, 5_881, 35_592),
        ("graphs/BioGrid-All.txt.gz", {"directed": False}, 75_550, 1_316_843),
        ("graphs/cal.cedge", {"src": 1, "dst": 2, "weight": 3}, 21_048, 21_693),
        ("graphs/routes.dat", {"src": "2", "dst": "4"}, 3_425, 67_663),
        ("graphs/netscience.mtx", {}, 1_589, 2_742),
        ("graphalytics/example/example-directed.e", {}, 10, 17),
    ],
)
def test_counts(shared, name, options, vertices, rows):
    graph = read_graph(shared / name, **options)
    assert (graph.num_vertices, graph.num_edges) == (vertices, rows)


def test_first_rows_are_shown_even_with_a_timestamp_that_python_cannot_hold(shared):
    with pytest.raises(Error, match=r"--src(?s:.*)0: creationDate +1: Person1Id +2: Person2Id\n"):
        read_graph(shared / "parquet/duckdb-snb-person_knows_person.parquet")


def test_forms(shared):
    for name, expected in json.loads((shared / "forms/expected.json").read_bytes()).items():
        if name == "konect-bipartite.txt":  # may be refused, or read with its sides kept apart
            assert read_graph(shared / "forms" / name).num_vertices == 4
        elif expected["edges"] == "ask":
            with pytest.raises(Error, match=name):
                read_graph(shared / "forms" / name)
        else:
            assert edges(read_graph(shared / "forms" / name)) == sorted(
                map(tuple, expected["edges"])
            )
