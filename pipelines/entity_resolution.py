"""Keep entities up to date, one day's scored pairs of records at a time.

    python pipelines/entity_resolution.py monday/ --day 2026-01-05 --records records/
    python pipelines/entity_resolution.py tuesday/ --day 2026-01-06 --rejected wrong.csv

Records are one entity if a chain of matches joins them. A match is a pair that has ever scored at
or above the threshold, and has never been rejected. Each day gets a folder of Parquet files:

    entities          every record's entity, a number that lasts
    changes           the entities that merged, split and appeared
    doubtful          those touched today that hang on a single match
    pairs, rejected   today's input, which later days read
    done              written last: the threshold, and checksums of the input

A day depends only on its input and on earlier days, and a finished day is never written again. So
the same command serves every retry, and a number that was published is never given again.
"""

import argparse
import math
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import fsspec
import pandas as pd
from distributed import Client

import bsp_dask as bsp

SAMPLE = Path(__file__).parents[1] / "data"
NO_ENTITIES = pd.DataFrame(columns=["id", "entity", "next_entity"], dtype="int64")


def resolve(args: argparse.Namespace) -> None:
    today = f"{args.output}/{args.day}"
    earlier, finished = history(args.output, str(args.day))
    inputs = [args.pairs, args.records, args.rejected, args.checkpoint]
    bsp.check_output(f"{today}/done.parquet", overwrite=True, inputs=inputs)

    def write(name: str, frame: dd.DataFrame | pd.DataFrame) -> int:
        return bsp.write(frame, f"{today}/{name}.parquet", overwrite=True).rows

    previous = f"{earlier[-1]}/entities.parquet" if earlier else NO_ENTITIES
    before = summary_of(earlier[-1])["threshold"] if earlier else 0.9
    threshold = before if args.threshold is None else args.threshold
    records, pairs, rejected = read_input(args, previous)
    summary = {"threshold": threshold, "records": checksum(records.vertices.reset_index())}
    summary |= {"pairs": checksum(pairs), "rejected": checksum(rejected)}
    if finished:
        if summary_of(today) != summary:
            raise bsp.Error(f"{today} was finished with other input. Give this to a later --day.")
        print(f"{today} is finished already")
        return
    write("pairs", pairs)
    write("rejected", rejected)

    # Only the touched entities are made again from their pairs. The others stay as they were.
    rows = records.vertices.assign(touched=True)
    if threshold == before:
        rows = mark_touched(records, matches_in([today], threshold).edges, rejected)
    members, others = rows[rows["touched"]][[]], rows[~rows["touched"]][["entity"]]
    graph = valid_matches([*earlier, today], threshold, members)
    checkpoint = args.checkpoint and f"{args.checkpoint}/{args.day}"
    components = bsp.connected_components(
        graph, previous=others, checkpoint=checkpoint, resume=bool(checkpoint)
    )
    entities = bsp.stable_labels(components, previous)
    metrics = bsp.cluster_metrics(graph, graph.vertices.join(entities))

    count = write("entities", entities)
    changes = write("changes", bsp.label_changes(previous, entities))
    doubtful = write("doubtful", metrics.query("size > 2 and bridges > 0"))
    write("done", pd.DataFrame([summary]))
    print(f"Wrote {count:,} records, {changes:,} changes and {doubtful:,} doubtful to {today}")


def history(output: str, day: str) -> tuple[list[str], bool]:
    """The folders of the earlier days, in order, and whether this day is finished."""
    fs, root = fsspec.url_to_fs(output)
    fs.invalidate_cache()
    days = sorted(Path(folder).name for folder in fs.glob(f"{root}/????-??-??"))
    finished = {Path(file).parent.name for file in fs.glob(f"{root}/????-??-??/done.parquet")}
    if day not in finished:
        if unfinished := sorted({*days} - finished - {day}):
            raise bsp.Error(f"{output}/{unfinished[0]} is not finished. Run that day again first.")
        if days and day < days[-1]:
            raise bsp.Error(f"{output} has reached {days[-1]}. Give this input to a later --day.")
    return [f"{output}/{other}" for other in days if other < day], day in finished


def read_input(
    args: argparse.Namespace, previous: str | pd.DataFrame
) -> tuple[bsp.Graph, dd.DataFrame, dd.DataFrame]:
    """All records, with yesterday's entity if they had one; today's pairs; the rejected ones.

    Each file is read beside the ids so far, so that in CSV the id 7 stays text if 007 is one.
    """
    records = bsp.VertexTable(previous).to_graph({"entity": "entity"})
    if args.records:
        listed = bsp.VertexTable(args.records, id=args.id).to_graph({}, like=records)
        records = bsp.union(records, listed)
    if not records.num_vertices:
        raise bsp.Error("Give --records on the first day, or those without a match are left out.")
    pairs, rejected = records.edges.assign(score=0.0), records.edges  # both have no rows
    if args.pairs:
        columns = {"src": args.src, "dst": args.dst, "columns": [args.score], "weight": False}
        records = bsp.read_graph(args.pairs, vertices=records.vertices, missing="create", **columns)
        pairs = records.edges.rename(columns={args.score: "score"})
    if args.rejected:
        rejected = bsp.read_graph(args.rejected, vertices=records.vertices, weight=False).edges
    return records, pairs, rejected


def mark_touched(records: bsp.Graph, *pairs: dd.DataFrame) -> dd.DataFrame:
    """The records, and whether each is new or its entity has a member in one of the pairs."""
    ends = bsp.Graph(dd.concat([table[["src", "dst"]] for table in pairs])).vertices
    rows = records.with_columns(ends.assign(hit=True)).vertices
    hits = rows.dropna().groupby("entity")["hit"].count()
    rows = rows[["entity"]].join(hits.to_frame(), on="entity")
    return rows.assign(touched=rows["entity"].isna() | rows["hit"].notnull())


def valid_matches(days: list[str], threshold: float, members: dd.DataFrame) -> bsp.Graph:
    """The members, and the matches among them that were never rejected."""
    # Undirected, a pair has its smaller id as `src`, in whichever order it was given.
    among = {"vertices": members, "missing": "drop", "directed": False}
    matches = matches_in(days, threshold, duplicates="max", **among)
    rejected = bsp.read_graph([f"{day}/rejected.parquet" for day in days], **among)
    edges = matches.edges.merge(rejected.edges.assign(rejected=True), "left", on=["src", "dst"])
    return bsp.Graph(edges[edges["rejected"].isna()][["src", "dst", "weight"]], matches.vertices)


def matches_in(days: list[str], threshold: float, **options: Any) -> bsp.Graph:
    files = [f"{day}/pairs.parquet" for day in days]
    return bsp.read_graph(files, weight="score", filters=("score", ">=", threshold), **options)


def checksum(table: dd.DataFrame) -> str:
    """The same for the same rows, in any order."""
    hashes = table.map_partitions(pd.util.hash_pandas_object, index=False, meta=(None, "uint64"))
    return f"{hashes.sum().compute():016x}"


def summary_of(day: str) -> dict[str, Any]:
    return pd.read_parquet(f"{day}/done.parquet").iloc[0].to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("pairs", nargs="*", help="today's scored pairs, if there are any")
    add("--day", type=date.fromisoformat, help="their date; without input, a sample is used")
    add("--records", help="the new records, or all; needed on the first day")
    add("--rejected", help="pairs that are no match, today or later: src, dst")
    add("--threshold", type=float, help="the least score of a match: yesterday's, or else 0.9")
    add("--src", help="the column of the pairs' first records, if it has another name")
    add("--dst", help="the column of the pairs' second records, if it has another name")
    add("--score", default="score", help="the column of the pairs' scores")
    add("--id", default="id", help="the column of the records' ids")
    add("--output", default="out/resolution", help="folder or URL that holds all days")
    add("--scheduler", help="address of a Dask scheduler; threads if left out")
    add("--checkpoint", help="folder or URL for snapshots")
    args = parser.parse_args()
    if args.threshold is not None and math.isnan(args.threshold):
        parser.error("--threshold must be a number")
    if args.day is None:
        if args.pairs or args.records or args.rejected:
            parser.error("give --day, the date of this input")
        if not SAMPLE.is_dir():
            parser.error("give your input; the sample is only in a clone of the repository")
        args.pairs, args.records = [SAMPLE / "matches.parquet"], SAMPLE / "records.parquet"
        args.day = date(2000, 1, 1)  # before any real day, so it is never added to real entities
    try:
        with Client(args.scheduler) if args.scheduler else nullcontext():
            resolve(args)
    except (bsp.Error, OSError) as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
