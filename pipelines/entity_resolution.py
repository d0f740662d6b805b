"""Give every record the entity that it belongs to, from pairs of records with a match score.

    python pipelines/entity_resolution.py pairs/ --records records/ --threshold 0.95

Records are one entity if a chain of pairs at or above the threshold joins them. The entity is named
by its smallest id, so a record without a match is an entity of its own. With `--checkpoint`, the
same command continues where the last run stopped.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

from distributed import Client

import bsp_dask as bsp

SAMPLE = Path(__file__).parents[1] / "data"


def resolve(args: argparse.Namespace) -> None:
    inputs = [args.matches, args.records, args.checkpoint]
    bsp.check_output(args.output, overwrite=True, inputs=inputs)

    graph = bsp.read_graph(
        args.matches,
        vertices=args.records,
        filters=("score", ">=", args.threshold),
        weight=False,
    )
    labels = bsp.connected_components(
        graph, checkpoint=args.checkpoint, resume=bool(args.checkpoint)
    )
    # Both tables are divided alike, so the join moves no row.
    entities = graph.vertices.join(labels.rename(columns={"component": "entity"}), lsuffix="_input")

    written = bsp.write(entities, args.output, overwrite=True, inputs=inputs)
    print(f"Wrote {written.rows:,} records with their entities to {written.path}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("matches", nargs="?", help="pairs: src, dst, score; a sample if left out")
    parser.add_argument("--records", help="all records: id, and any other columns")
    parser.add_argument("--threshold", type=float, default=0.9, help="the least score of a match")
    parser.add_argument("--output", default="out/entities", help="replaces an earlier result")
    parser.add_argument("--scheduler", help="address of a Dask scheduler; threads if left out")
    parser.add_argument("--checkpoint", help="folder or URL for snapshots")
    args = parser.parse_args()
    if args.matches is None:
        args.matches = SAMPLE / "matches.parquet"
        args.records = args.records or SAMPLE / "records.parquet"
    if args.records is None:
        parser.error("give --records too, or those without a match would be left out")
    try:
        with Client(args.scheduler) if args.scheduler else nullcontext():
            resolve(args)
    except (bsp.Error, OSError) as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
