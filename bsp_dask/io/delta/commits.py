"""Our commits to a table. Each replaces all rows, and carries the id of the write that made it."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from bsp_dask.errors import Error
from bsp_dask.io.delta.log import Log, library

if TYPE_CHECKING:
    from deltalake import DeltaTable

_MARK = "bsp_dask.write"
_MAINTENANCE = ("OPTIMIZE", "VACUUM START", "VACUUM END")  # these change no row


@dataclass(frozen=True)
class Added:
    name: str
    size: int
    rows: int


def last_write(table: "DeltaTable") -> str | None:
    """The id of our write whose rows the table holds, unless anyone else has changed it since."""
    changes = (commit for commit in table.history() if commit.get("operation") not in _MAINTENANCE)
    return next((commit.get(_MARK) for commit in changes), None)


def commit(
    log: Log, files: Sequence[Added], schema: pa.Schema, write: str, replaces: str | None
) -> None:
    """Make the files the table's content, if that is still the write that it `replaces`."""
    deltalake, now = library(), time.time_ns() // 10**6
    transaction = deltalake.transaction
    actions = [
        transaction.AddAction(f.name, f.size, {}, now, True, json.dumps({"numRecords": f.rows}))
        for f in files
    ]
    # Without retries, the commit fails if another one gets in first.
    properties = transaction.CommitProperties({_MARK: write}, max_commit_retries=0)
    with log.access("write") as (url, options):
        columns = deltalake.Schema.from_arrow(schema)
        table = deltalake.DeltaTable(url, storage_options=options) if log.has_commits() else None
        if table and (replaces is None or last_write(table) != replaces):
            raise Error(f"Another job has written {log} meanwhile. Write to another place.")
        if table and not _needs_new_protocol(table, columns.to_json()):
            table.create_write_transaction(
                actions, "overwrite", columns, commit_properties=properties
            )
        else:
            transaction.create_table_with_add_actions(
                url,
                columns,
                actions,
                mode="overwrite" if table else "error",
                storage_options=options,
                commit_properties=properties,
            )


def _needs_new_protocol(table: "DeltaTable", schema: str) -> bool:
    """A plain overwrite would not declare the feature, and so leave a table that nothing opens."""
    features = table.protocol().reader_features or ()
    return '"timestamp_ntz"' in schema and "timestampNtz" not in features
