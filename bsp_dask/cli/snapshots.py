"""`bsp-dask snapshots`: what a checkpoint folder holds."""

from datetime import UTC, datetime
from typing import Any

import pandas as pd
from dask.utils import format_bytes

from bsp_dask.cli.terminal import busy, show, show_table
from bsp_dask.pregel.checkpoint.identity.job import PARAMETER, PROGRAM
from bsp_dask.pregel.checkpoint.snapshot import Snapshot, existing_folder, list_snapshots
from bsp_dask.runtime.store import Damaged


def show_snapshots(folder: str, verify: bool, storage_options: dict[str, Any] | None) -> None:
    store = existing_folder(folder, storage_options)
    kept = list_snapshots(store)
    if not kept:
        show(f"{store.url} holds no snapshots.")
        return
    table = pd.DataFrame(map(_row, kept))
    if verify:
        with busy("Verifying"):
            table["files"] = [*map(_condition, kept)]
    show(_job(kept[-1]))
    show_table(table)


def _job(snapshot: Snapshot) -> str:
    identity = snapshot.job.identity
    parameters = ", ".join(
        f"{name.removeprefix(PARAMETER)}={value}"
        for name, value in identity.items()
        if name.startswith(PARAMETER)
    )
    return f"{identity[PROGRAM]}({parameters})"


def _row(snapshot: Snapshot) -> dict[str, Any]:
    manifest, last = snapshot.manifest, snapshot.rows[-1]
    written = datetime.fromtimestamp(manifest.content["written"], UTC)
    return {
        "superstep": snapshot.number,
        "phase": last.phase,
        "vertices": sum(manifest.content["sizes"]),
        "awake": last.awake,
        "messages": last.messages,
        "size": format_bytes(sum(f["size"] for files in manifest.files.values() for f in files)),
        "written (UTC)": f"{written:%Y-%m-%d %H:%M:%S}",
    }


def _condition(snapshot: Snapshot) -> str:
    try:
        snapshot.verify(*snapshot.manifest.files)
    except Damaged:
        return "damaged"
    return "whole"
