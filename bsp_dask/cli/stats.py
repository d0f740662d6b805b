"""`--stats FILE`: a run's figures as JSON, however the run ends.

The file is first written before any work, with the outcome "running". That refuses a path that
cannot be written, and a process that is killed outright leaves no earlier run's "finished" behind.
"""

import json
import os
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args

from bsp_dask.errors import Error
from bsp_dask.graph import Graph
from bsp_dask.io import Written
from bsp_dask.io.write.target import Inputs, flattened
from bsp_dask.runtime import active_client, log
from bsp_dask.runtime.credentials import redact_url, remember_credentials, without_credentials
from bsp_dask.runtime.events import Kind, listening
from bsp_dask.runtime.memory import peak_memory

Stage = Literal["start", "read", "compute", "write", "summarize"]

MARK = b'{\n  "bsp_dask": '  # how an earlier run's file begins
ASK_SECONDS = 2  # a worker that is stuck must not delay the exit


class Stats:
    """`fields` is the file's content. docs/monitoring.md describes each field."""

    def __init__(self, algorithm: str | None, inputs: Sequence[str]) -> None:
        self.fields: dict[str, Any] = {
            "bsp_dask": version("bsp-dask"),
            "algorithm": algorithm,
            "input": [redact_url(path) for path in inputs],
            "outcome": "running",
            "error": None,
            "stage": "start",
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": dict.fromkeys([*get_args(Stage), "total"], 0.0),
            "graph": None,
            "outputs": [],
            "supersteps": 0,
            "messages": 0,
            "bytes": 0,
            "resumed_after": None,
            "snapshots": 0,
            "last_snapshot": None,
            "recoveries": 0,
            "peak_memory": {"driver": None, "workers": {}},
        }
        self._since = time.monotonic()

    def begin(self, stage: Stage) -> None:
        """The time since the last call goes to the stage that ends."""
        now = time.monotonic()
        for name in self.fields["stage"], "total":
            self.fields["seconds"][name] += now - self._since
        self.fields["stage"], self._since = stage, now

    def note_graph(self, graph: Graph) -> None:
        self.fields["graph"] = {
            "vertices": int(graph.num_vertices),
            "edges": int(graph.num_edges),
            "directed": graph.directed,
            "weighted": graph.weighted,
            "partitions": graph.npartitions,
        }

    def note_output(self, written: Written) -> None:
        self.fields["outputs"].append({"path": written.path, "rows": int(written.rows)})

    def note_event(self, kind: Kind, details: Mapping[str, Any]) -> None:
        fields, number = self.fields, details.get("superstep", 0)
        if fields["stage"] == "summarize" and kind != "recovery":
            return  # the route to a --target is found by a run of its own
        match kind:
            # A result that is lost before it is written runs its supersteps again.
            case "superstep" if number >= fields["supersteps"]:
                fields["supersteps"] = number + 1
                fields["messages"] += int(details["messages"])
                fields["bytes"] += int(details["bytes"])
            case "resume" if fields["supersteps"] == 0:
                fields["resumed_after"], fields["supersteps"] = number, number + 1
            case "snapshot":
                fields["snapshots"] += 1
                fields["last_snapshot"] = number
            case "recovery":
                fields["recoveries"] += 1
            case "end":
                fields["supersteps"] = max(fields["supersteps"], details["supersteps"])

    def end(self, cause: BaseException | None) -> None:
        fields = self.fields
        self.begin(fields["stage"])
        fields["seconds"] = {name: round(value, 3) for name, value in fields["seconds"].items()}
        fields["peak_memory"]["driver"] = peak_memory()
        if cause is None:
            fields.update(outcome="finished", stage=None)
        elif isinstance(cause, Exception):
            message = "\n".join([str(cause), *getattr(cause, "__notes__", ())])
            error = {"type": type(cause).__name__, "message": without_credentials(message)}
            fields.update(outcome="failed", error=error)
        else:
            fields["outcome"] = "stopped"


@contextmanager
def recording(algorithm: str, inputs: Inputs, values: Mapping[str, Any]) -> Iterator[Stats]:
    """Collect a command's figures, and write them if it has `--stats`."""
    paths = [os.fspath(path) for path in flattened(inputs)]
    for path in paths:
        remember_credentials(path, values["storage_options"])
    remember_credentials(values["scheduler"] or "", None)
    stats, name = Stats(algorithm, paths), values["stats"]
    if name is None:
        yield stats
        return
    try:
        file = _approved(name, paths, values)
        _write(file, stats)
    except (OSError, RuntimeError, ValueError) as error:
        remedy = "Give --stats another path, such as stats.json."
        raise Error(f"{_cannot_write(name, error)} {remedy}") from None
    cause = None
    try:
        with listening(stats.note_event):
            yield stats
    except BaseException as error:
        cause = error
        raise
    finally:
        stats.end(cause)
        try:
            _write(file, stats)
        except OSError as error:  # it must not hide how the run ended
            log.warning("%s The run is not affected.", _cannot_write(name, error))


def record_refusal(name: str, words: Sequence[str], cause: Exception) -> None:
    """Write the statistics of a command line that was not understood.

    Any of its other `words` may be an input, an output or a secret, so none is recorded.
    """
    for word in words:
        remember_credentials(word, None)
    stats = Stats(None, [])
    stats.end(cause)
    paths = [*words, *(word.partition("=")[2] for word in words)]
    with suppress(OSError, RuntimeError, ValueError):  # the first mistake is the one to report
        is_earlier = _local(name).is_file() and _first_bytes(_local(name)) == MARK
        _write(_approved(name, [] if is_earlier else paths, {}), stats)


@contextmanager
def measuring_workers(stats: Stats, values: Mapping[str, Any]) -> Iterator[None]:
    """Ask the active cluster's workers for their peak memory when the block ends."""
    client, peaks = active_client(), {}

    def ask() -> None:
        assert client
        with suppress(Exception):  # a lost cluster may be why the run has failed
            peaks.update(client.run(peak_memory, on_error="ignore"))

    try:
        yield
    finally:
        if client and values["stats"] is not None:
            (thread := threading.Thread(target=ask, name="bsp-stats", daemon=True)).start()
            thread.join(ASK_SECONDS)
            stats.fields["peak_memory"]["workers"] = dict(sorted(peaks.items()))


def _approved(name: str, inputs: Sequence[str], values: Mapping[str, Any]) -> Path:
    """The file, unless it would replace a user's data, or be taken for a part of it."""
    if "://" in name or name == "-" or not os.path.basename(name):
        raise OSError("it must be the name of a local file")
    file = _local(name)
    others = [("the input", path) for path in inputs]
    others += [(f"--{flag}", values.get(flag, "")) for flag in ("output", "emitted", "report")]
    for role, path in others:
        if path and (_lies_in(file, path) or _local(path).is_relative_to(file)):
            raise OSError(f"it overlaps {role}")
    if values.get("checkpoint") and _local(values["checkpoint"]).is_relative_to(file):
        raise OSError("it overlaps --checkpoint")
    if file.exists() and not (file.is_file() and _first_bytes(file) in (MARK, b"")):
        raise OSError("it exists, and is not the statistics of a run")
    return file


def _local(path: str) -> Path:
    """Any other URL gives a path that overlaps nothing."""
    return Path(path.removeprefix("file://")).expanduser().resolve()


def _lies_in(file: Path, path_or_glob: str) -> bool:
    pattern = _local(path_or_glob)
    places = [p for p in (file, *file.parents) if len(p.parts) == len(pattern.parts)]
    places += [file] if "**" in path_or_glob else []
    return any(p == pattern or fnmatchcase(str(p), str(pattern)) for p in places)


def _first_bytes(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(len(MARK))


def _write(file: Path, stats: Stats) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".bsp-stats-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(f"{json.dumps(stats.fields, indent=2)}\n".encode())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _cannot_write(name: str, error: Exception) -> str:
    cause = getattr(error, "strerror", None) or error
    return f"Cannot write the statistics {redact_url(name)!r}: {cause}."
