"""The report's file: its path is checked before the run, and each update replaces it atomically."""

import os
import time
import uuid
from pathlib import Path
from typing import Any

from bsp_dask.errors import Error
from bsp_dask.report.page import render
from bsp_dask.runtime import log
from bsp_dask.runtime.credentials import redact_url
from bsp_dask.runtime.watch.costs import idle_barrier
from bsp_dask.runtime.watch.progress import Paced, Status

SECONDS = 2  # between writes, and between the browser's reloads
MARK = b"<!doctype html><!-- bsp-dask report "


class ReportFile:
    """The watcher for a path. Making one only checks the path."""

    def __init__(self, target: Any) -> None:
        self.name = os.fsdecode(target)
        self.idle: float | None = None
        self.paced = Paced(self._write, SECONDS)
        self.warned = False
        # First lines sort by time, so a run can tell that a later one has taken the page over.
        self.stamp = MARK + b"%020d -->" % time.time_ns()
        self.owns = False
        try:
            if "://" in self.name or not os.path.basename(self.name):
                raise OSError("a report needs the name of a local file")
            self.path = Path(self.name).expanduser().resolve()
            self._stamp_found()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            (probe := self._draft()).touch()
            probe.unlink()
        except (OSError, RuntimeError, ValueError) as error:
            raise Error(
                f"{self._describe(error)} Give report= (--report) another path, such as run.html."
            ) from error

    def __call__(self, status: Status) -> None:
        # The graph's facts have just come from the cluster, so it is running and idle.
        if self.idle is None and status.facts and status.state == "running":
            self.idle = idle_barrier(len(status.facts["partition_edges"]))
        self.paced(status)

    def _write(self, status: Status) -> None:
        try:
            page = render(status, self.idle or 0.0, SECONDS)
            self._replace(self.stamp + page.encode(errors="backslashreplace"))
        except Exception as error:  # the run matters more than its report
            if not self.warned or status.state != "running":
                log.warning("%s The run is not affected.", self._describe(error))
            self.warned = True

    def _replace(self, content: bytes) -> None:
        draft = self._draft()
        try:
            draft.write_bytes(content)
            if self._stamp_found() <= self.stamp or not self.owns:
                draft.replace(self.path)
                self.owns = True
        finally:
            draft.unlink(missing_ok=True)

    def _stamp_found(self) -> bytes:
        """The stamp of the report at the path, if any. Any other file there is an error."""
        try:
            self.path.stat()  # from Python 3.14, `exists` hides every other error too
        except FileNotFoundError:
            return b""
        if self.path.is_file():
            with self.path.open("rb") as file:
                if (stamp := file.read(len(self.stamp))).startswith(MARK):
                    return stamp
        raise OSError("it exists, and is not the report of a run")

    def _draft(self) -> Path:
        return self.path.with_name(f".bsp-report-{uuid.uuid4().hex}")

    def _describe(self, error: Exception) -> str:
        cause = getattr(error, "strerror", None) or error
        return f"Cannot write the report {redact_url(self.name)!r}: {cause}."
