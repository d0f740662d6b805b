"""Find rings of accounts that share devices or cards, from two Delta tables to a third.

    python pipelines/fraud_rings.py lake/logins lake/payments --since 2026-01-01

Accounts are in one ring if a chain of shared devices and cards joins them. Account 17, device 17
and card 17 are three vertices. The result has a row for each account in a ring: the account, the
ring, which is named by its smallest account, and the number of accounts in it. With `--checkpoint`,
the same command continues where the last run stopped.
"""

import argparse
from contextlib import nullcontext
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client

import bsp_dask as bsp

SAMPLE = Path("out/sample")


def find_rings(args: argparse.Namespace) -> None:
    inputs = [args.logins, args.payments, args.checkpoint]
    bsp.check_output(args.output, format="delta", overwrite=True, inputs=inputs)

    def uses(table: str, thing: str) -> bsp.Graph:
        return bsp.read_graph(
            table,
            src="account",
            dst=thing,
            types=("account", thing),
            weight=False,
            filters=("day", ">=", args.since) if args.since else None,
        )

    graph = bsp.union(uses(args.logins, "device"), uses(args.payments, "card"))
    labels = bsp.connected_components(
        graph, checkpoint=args.checkpoint, resume=bool(args.checkpoint)
    )
    vertices = graph.vertices.join(labels).reset_index(drop=True)
    accounts = vertices[vertices["type"] == "account"].rename(columns={"local_id": "account"})
    # `local_id` is text if the ids of devices or cards are of another kind than the accounts'.
    if number := number_type(args.logins, "account"):
        accounts = accounts.astype({"account": number})
    rings = accounts.groupby("component").agg(
        ring=("account", "min"), accounts=("account", "count"), split_out=accounts.npartitions
    )
    rings = rings[rings["accounts"] >= args.min_accounts].reset_index()
    members = accounts.merge(rings, on="component")[["account", "ring", "accounts"]]

    written = bsp.write(members, args.output, format="delta", overwrite=True, inputs=inputs)
    print(f"Wrote {written.rows:,} accounts with their rings to {written.path}")


def number_type(table: str, column: str) -> pd.ArrowDtype | None:
    """The type of a Delta table's column, if it holds whole numbers."""
    from deltalake import DeltaTable

    kind = pa.schema(DeltaTable(table).schema().to_arrow()).field(column).type
    if pa.types.is_integer(kind):
        return pd.ArrowDtype(pa.int64())
    return pd.ArrowDtype(kind) if pa.types.is_decimal(kind) else None


def make_sample() -> None:
    """Invent a week of 1,000 accounts. One use in 50 is of a random device or card."""
    from deltalake import write_deltalake

    rng = np.random.default_rng(0)
    for name, thing in [("logins", "device"), ("payments", "card")]:
        accounts = rng.integers(1000, size=5000)
        things = np.where(rng.random(5000) < 0.02, rng.integers(1000, size=5000), accounts)
        days = np.datetime64("2026-01-01") + rng.integers(7, size=5000)
        table = pa.table({"account": accounts, thing: things, "day": days})
        write_deltalake(SAMPLE / name, table, partition_by="day")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("logins", nargs="?", help=f"account, device; made in {SAMPLE} if left out")
    parser.add_argument("payments", nargs="?", help="account, card")
    parser.add_argument("--since", type=date.fromisoformat, help="the first date in column `day`")
    parser.add_argument("--min-accounts", type=int, default=3, help="the size of the smallest ring")
    parser.add_argument("--output", default="out/rings", help="replaces an earlier result")
    parser.add_argument("--scheduler", help="address of a Dask scheduler; threads if left out")
    parser.add_argument("--checkpoint", help="folder or URL for snapshots")
    args = parser.parse_args()
    if args.logins is not None and args.payments is None:
        parser.error("give the table of payments too")
    try:
        if args.logins is None:
            args.logins, args.payments = SAMPLE / "logins", SAMPLE / "payments"
            bsp.check_output(args.output, format="delta", overwrite=True)  # needs deltalake too
            if not SAMPLE.exists():
                make_sample()
        with Client(args.scheduler) if args.scheduler else nullcontext():
            find_rings(args)
    except (bsp.Error, OSError) as error:
        parser.exit(2, f"Error: {error}\n")


if __name__ == "__main__":
    main()
