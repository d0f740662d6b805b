"""Find each junction's distance from the nearest depot, and the routes to some stops.

    python pipelines/routing.py roads/ --weight metres --depot 17 --depot 905 --stop 4411

The output folder gets two tables. `distances` has every junction, with its `distance` and its
`predecessor` on the way from the depot. `routes` has the junctions (`id`) on the way to each
`stop`, by `step`; step 0 is the depot. With `--checkpoint`, the same command continues where the
last run stopped.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
from distributed import Client

import bsp_dask as bsp

SAMPLE = Path(__file__).parents[1] / "data"


def route(args: argparse.Namespace) -> None:
    inputs = [args.roads, args.junctions, args.checkpoint]
    for name in ("distances", "routes"):
        bsp.check_output(f"{args.output}/{name}", overwrite=True, inputs=inputs)

    graph = bsp.read_graph(
        args.roads,
        vertices=args.junctions,
        src=args.src,
        dst=args.dst,
        weight=args.weight,
        directed=args.one_way,
        duplicates="min",  # of two roads between the same junctions, take the shorter
    )
    depots = [vertex(graph, text, "depot") for text in args.depot]
    stops = [vertex(graph, text, "stop") for text in args.stop]

    nearest = bsp.shortest_paths(
        graph, source=depots, checkpoint=args.checkpoint, resume=bool(args.checkpoint)
    )
    routes = {stop: bsp.path(nearest, stop) for stop in stops}
    steps = [(id, stop, step) for stop, ids in routes.items() for step, id in enumerate(ids)]
    tables = {
        "distances": graph.vertices.join(nearest, lsuffix="_input"),
        "routes": pd.DataFrame(steps, columns=["id", "stop", "step"]),
    }
    for name, table in tables.items():
        written = bsp.write(table, f"{args.output}/{name}", overwrite=True, inputs=inputs)
        print(f"Wrote {written.rows:,} rows to {written.path}")
    if cut_off := [stop for stop, ids in routes.items() if not ids]:
        print(f"No road leads from a depot to {cut_off}")


def vertex(graph: bsp.Graph, text: str, role: str) -> bsp.Id:
    id = int(text) if graph.id_type is int and text.removeprefix("-").isdecimal() else text
    graph.keys([id], role)  # refuses an unknown one before any work
    return id


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("roads", nargs="?", help="edges: src, dst, km; a sample if left out")
    parser.add_argument("--junctions", help="all junctions: id, and any other columns")
    parser.add_argument("--src", help="the column of the roads' starts, if it has another name")
    parser.add_argument("--dst", help="the column of the roads' ends, if it has another name")
    parser.add_argument("--weight", default="km", help="the column of lengths")
    parser.add_argument("--one-way", action="store_true", help="a road leads only from src to dst")
    parser.add_argument("--depot", action="append", default=[], help="a junction; repeatable")
    parser.add_argument("--stop", action="append", default=[], help="a junction; repeatable")
    parser.add_argument("--output", default="out/routing", help="replaces an earlier result")
    parser.add_argument("--scheduler", help="address of a Dask scheduler; threads if left out")
    parser.add_argument("--checkpoint", help="folder or URL for snapshots")
    args = parser.parse_args()
    if args.roads is None:
        if not SAMPLE.is_dir():
            parser.error("give the roads; the sample is only in a clone of the repository")
        args.roads = SAMPLE / "roads.parquet"
        args.junctions = args.junctions or SAMPLE / "junctions.parquet"
        args.depot = args.depot or ["260", "740", "1620"]
        args.stop = args.stop or ["0", "1025", "1999"]
    if not args.depot:
        parser.error("give at least one --depot")
    try:
        with Client(args.scheduler) if args.scheduler else nullcontext():
            route(args)
    except (bsp.Error, OSError) as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
