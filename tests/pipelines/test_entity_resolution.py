import shutil
import sys
from pathlib import Path
from uuid import UUID

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bsp_dask as bsp
from pipelines import entity_resolution

DATA = Path(__file__).parents[2] / "data"
TABLES = ("entities", "changes", "doubtful", "pairs", "rejected", "done")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [entity_resolution.__file__])


def run(day, *arguments, output="store"):
    sys.argv[1:] = [*map(str, arguments), "--day", f"2026-01-0{day}", "--output", output]
    entity_resolution.main()


def read(day, name, output="store"):
    table = pq.read_table(f"{output}/2026-01-0{day}/{name}.parquet")
    return sorted((tuple(row.values()) for row in table.to_pylist()), key=repr)


def clusters(day):
    members = {}
    for id, entity, _ in read(day, "entities"):
        members.setdefault(entity, set()).add(id)
    return members


def csv(name, text):
    Path(f"{name}.csv").write_text(text.replace(" ", "\n") + "\n")
    return f"{name}.csv"


def parquet(name, **columns):
    pq.write_table(pa.table(columns), f"{name}.parquet")
    return f"{name}.parquet"


def files():
    return {path: path.stat().st_mtime_ns for path in Path("store").rglob("*") if path.is_file()}


def test_the_sample_has_an_entity_for_each_firm():
    entity_resolution.main()
    found = pd.read_parquet("out/resolution/2000-01-01/entities.parquet")
    assert found["id"].tolist() == pd.read_parquet(DATA / "records.parquet")["id"].tolist()
    assert found["entity"].nunique() == 1200


def test_each_day_agrees_with_networkx(scheduler, request):
    # Day 2 rejects matches, day 3 gets those again, and day 4 has only a lower threshold.
    days, where = [(1, 120, 0.7), (2, 40, 0.7), (3, 40, 0.7), (4, 0, 0.4)], []
    if scheduler == "cluster":
        days.pop()  # a day takes several seconds there
        where = ["--scheduler", request.getfixturevalue("client").scheduler.address]
        where += ["--checkpoint", "ck"]
    rng = np.random.default_rng(0)
    scored, rejected, records, before, given = [], [], set(), {}, set()
    for day, count, threshold in days:
        pairs = [(*rng.integers(50 + 10 * day, size=2), rng.random()) for _ in range(count)]
        pairs += [(*pair, 1.0) for pair in rejected if day == 3]
        wrong = [(b, a) for a, b, score in scored if day == 2 and score > 0.9]
        arguments = ["--threshold", threshold] if day in (1, 4) else []
        if pairs:
            src, dst, score = map(list, zip(*pairs))
            arguments += [parquet("pairs", src=src, dst=dst, score=score)]
            arguments += ["--records", parquet("records", id=[0, 100 + day])]
            records |= {0, 100 + day, *src, *dst}
        if wrong:
            src, dst = map(list, zip(*wrong))
            arguments += ["--rejected", parquet("wrong", src=src, dst=dst)]
        run(day, *arguments, *where)

        scored, rejected = scored + pairs, rejected + wrong
        graph = nx.empty_graph(records)
        matches = [pair for pair in scored if pair[2] >= threshold and pair[0] != pair[1]]
        graph.add_weighted_edges_from(sorted(matches, key=lambda pair: pair[2]))
        graph.remove_edges_from(rejected)
        now = clusters(day)
        assert sorted(map(sorted, now.values())) == sorted(
            map(sorted, nx.connected_components(graph))
        )
        assert all(now.get(entity) == ids for entity, ids in before.items() if ids in now.values())
        assert not (now.keys() - before.keys()) & given

        news = wrong + [pair for pair in pairs if pair[2] >= threshold]
        ends = {id for pair in news for id in pair[:2]}
        touched = ends.union(*(ids for ids in before.values() if ids & ends)) if pairs else records
        doubtful = []
        for entity, ids in now.items():
            part = graph.subgraph(ids)
            if ids & touched and len(ids) > 2 and (cuts := len([*nx.bridges(part)])):
                weakest = min(weight for *_, weight in part.edges(data="weight"))
                doubtful.append((entity, len(ids), len(part.edges), weakest, cuts))
        assert {row[:3] + row[4:] for row in read(day, "doubtful")} == {*doubtful} != set()

        shares = {
            (a, b): len(before[a] & now[b]) for a in before for b in now if before[a] & now[b]
        }
        olds, news = [a for a, _ in shares], [b for _, b in shares]
        changes = {(a, b, "split", size) for (a, b), size in shares.items() if olds.count(a) > 1}
        changes |= {(a, b, "merged", size) for (a, b), size in shares.items() if news.count(b) > 1}
        changes |= {(None, b, "appeared", len(now[b])) for b in now if b not in news}
        assert {*read(day, "changes")} == changes
        assert (day == 2) == any(change == "split" for _, _, change, _ in changes)
        before, given = now, given | now.keys()


@pytest.fixture
def second_day():
    """Runs the first day, and gives the arguments of the second."""
    run(
        1, csv("first", "from,to,score 007,7,0.9 7,8,0.95"), "--records", csv("all", "id 007 7 8 9")
    )
    return [csv("second", "src,dst,score 8,9,1 9,10,1"), "--rejected", csv("wrong", "a,b 8,7")]


def test_a_day_that_stops_after_any_write_gives_the_same_when_it_runs_again(
    second_day, monkeypatch
):
    write, stopped = bsp.write, []

    def write_and_keep_a_copy(frame, path, **options):
        written = write(frame, path, **options)
        stopped.append(shutil.copytree("store", f"after-{Path(path).stem}"))
        return written

    with monkeypatch.context() as patch:
        patch.setattr(bsp, "write", write_and_keep_a_copy)
        run(2, *second_day)
    assert clusters(2) == {1: {"007", "7"}, 2: {"8", "9", "10"}}
    assert len(stopped) == len(TABLES)
    with pytest.raises(SystemExit):
        run(3, output="after-doubtful")
    for output in stopped:
        run(2, *second_day, output=output)
        assert all(read(2, name, output) == read(2, name) for name in TABLES)


def test_a_finished_day_never_changes(second_day, capsys):
    run(3, *second_day)
    written = files()
    run(3, *second_day)
    run(1, "first.csv", "--records", "all.csv")
    for day, arguments, cause in [
        (3, [*second_day, "--threshold", 0.5], "other input"),
        (3, second_day[:1], "other input"),
        (3, [*second_day, "--records", csv("more", "id 11")], "other input"),
        (3, [csv("rescored", "src,dst,score 8,9,1 9,10,0"), *second_day[1:]], "other input"),
        (2, second_day, "has reached 2026-01-03"),
        (4, ["--rejected", csv("typo", "src,dst 8,99")], "'99'"),
        (4, ["store"], "overlaps"),
        (4, ["--threshold", "nan"], "--threshold"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            run(day, *arguments)
        assert cause in capsys.readouterr().err
    assert files() == written


def test_the_first_day_needs_the_records(capsys):
    with pytest.raises(SystemExit):
        run(1, DATA / "matches.parquet")
    assert "--records" in capsys.readouterr().err
    assert not Path("store").exists()


def test_splinks_columns_keep_their_types():
    ids = pa.array([UUID(int=n).bytes for n in range(4)], pa.uuid())

    def predictions(left, right, scores):
        ends = {"unique_id_l": ids.take(left), "unique_id_r": ids.take(right)}
        flags = ["--src", "unique_id_l", "--dst", "unique_id_r", "--score", "match_probability"]
        return [parquet("pairs", **ends, match_probability=scores), *flags]

    records = ["--records", parquet("records", unique_id=ids), "--id", "unique_id"]
    run(1, *predictions([0, 1], [1, 2], pa.array([0.9, 0.9], pa.float32())), *records)
    wrong = parquet("wrong", unique_id_l=ids.take([2]), unique_id_r=ids.take([1]))
    run(2, *predictions([2, 0], [3, 3], [0.9, 0.89999998]), "--rejected", wrong)
    assert clusters(2) == {1: {*ids[:2].to_pylist()}, 2: {*ids[2:].to_pylist()}}
