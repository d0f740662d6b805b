"""Rank pages by weighted PageRank, for everyone and for one reader, beside their attributes.

    python pipelines/ranking.py links/ --pages pages/ --favorite home --favorite news

`pagerank` is the rank for everyone. `personalized` is for a reader who keeps returning to the
favorites, and is left out if there are none. With `--checkpoint`, the same command continues where
the last run stopped.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

from distributed import Client

import bsp_dask as bsp

SAMPLE = Path(__file__).parents[1] / "data"


def rank(args: argparse.Namespace) -> None:
    inputs = [args.links, args.pages, args.checkpoint]
    bsp.check_output(args.output, overwrite=True, inputs=inputs)

    graph = bsp.read_graph(
        args.links, vertices=args.pages, src=args.src, dst=args.dst, weight=args.weight
    )
    jumps = {"pagerank": None}
    if args.favorite:
        jumps["personalized"] = {vertex(graph, text, "favorite"): 1 for text in args.favorite}
    table = graph.vertices
    for column, personalization in jumps.items():
        folder = f"{args.checkpoint}/{column}" if args.checkpoint else None  # one for each run
        ranks = bsp.pagerank(
            graph, personalization=personalization, checkpoint=folder, resume=bool(folder)
        )
        # Both tables are divided alike, so the join moves no row.
        table = table.join(ranks.rename(columns={"pagerank": column}), lsuffix="_input")

    written = bsp.write(table, args.output, overwrite=True, inputs=inputs)
    print(f"Wrote the ranks of {written.rows:,} pages to {written.path}")


def vertex(graph: bsp.Graph, text: str, role: str) -> bsp.Id:
    id = int(text) if graph.id_type is int and text.removeprefix("-").isdecimal() else text
    graph.keys([id], role)  # refuses an unknown one before any work
    return id


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("links", nargs="?", help="edges: src, dst, weight; a sample if left out")
    parser.add_argument("--pages", help="all pages: id, and any other columns")
    parser.add_argument("--src", help="the column of linking pages, if it has another name")
    parser.add_argument("--dst", help="the column of linked pages, if it has another name")
    parser.add_argument("--weight", help="the column of weights, if it has another name")
    parser.add_argument("--favorite", action="append", default=[], help="a page's id; repeatable")
    parser.add_argument("--output", default="out/ranking", help="replaces an earlier result")
    parser.add_argument("--scheduler", help="address of a Dask scheduler; threads if left out")
    parser.add_argument("--checkpoint", help="folder or URL for snapshots")
    args = parser.parse_args()
    if args.links is None:
        if not SAMPLE.is_dir():
            parser.error("give the links; the sample is only in a clone of the repository")
        args.links = SAMPLE / "links.parquet"
        args.pages = args.pages or SAMPLE / "pages.parquet"
        args.favorite = args.favorite or ["music/cello-intro", "sailing/keel-guide"]
    try:
        with Client(args.scheduler) if args.scheduler else nullcontext():
            rank(args)
    except (bsp.Error, OSError) as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
