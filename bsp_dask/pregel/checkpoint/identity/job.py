"""Which job a snapshot belongs to, and whether a run is that job.

A job is its data, and its program's name and parameters: a folder is refused if any differs. Code
decides only whether a finished result may be given, and revisions whether a history can go on.
"""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bsp_dask.errors import SnapshotError
from bsp_dask.pregel.checkpoint.identity.content import (
    Incomparable,
    attributes,
    digest,
    is_built_in,
)
from bsp_dask.pregel.checkpoint.identity.describe import describe, refusal
from bsp_dask.pregel.checkpoint.identity.spelling import brief, fields_of, is_spelled_in_full
from bsp_dask.pregel.model.program import Program

PROGRAM, PARAMETER = "the program", "the parameter "
# Of a fork. Release 0.1 did not record them.
FORK_DIRECTION, FORK_HISTORY = "the direction forked from", "the history forked from"

# Release 0.1 did not record that a run had finished, but these built-ins ended in a phase that
# they called only once. Any other starts again when its revision changes.
_LAST_PHASES = {
    "Clustering": "divide",
    "Degrees": "count",
    "Louvain": "name",
    "SemiClustering": "finish",
    "StrongComponents": "take_name",
    "Triangles": "finish",
}


@dataclass(frozen=True)
class Record:
    """What a manifest says about its job. The fields are keys of the manifest."""

    identity: dict[str, str]
    revisions: dict[str, int] | None  # by class, where it is not 1; None in release 0.1
    finished: bool
    code: list[str]  # the hashes by which the user's code that finished the run is known

    @staticmethod
    def of(manifest: Mapping[str, Any]) -> Record:
        if "revisions" in manifest:
            return Record(*(manifest[field.name] for field in dataclasses.fields(Record)))
        identity, last = manifest["identity"], manifest["history"][-1]
        return Record(identity, None, last["phase"] == _LAST_PHASES.get(identity[PROGRAM]), [])

    @property
    def is_legacy(self) -> bool:
        return self.revisions is None

    @property
    def data(self) -> dict[str, str]:
        """The entries about the graph, or about the superstep that was forked."""
        return _only(self.identity, lambda name: not _is_of_program(name))

    def is_outdated(self, program: Program) -> bool:
        """Whether another revision of this program wrote it."""
        same_name = self.identity[PROGRAM] == type(program).__name__
        # A user's attribute of that name meant nothing to release 0.1.
        return same_name and (self.revisions or {}) != _revisions(program, not self.is_legacy)

    def has_other_code(self, program: Program) -> bool:
        """Whether it is the result of a user's code that is not this program's."""
        return bool(self.code) and _code_of(program) not in self.code


class Job:
    """A run's program and data. Making one refuses a parameter that cannot be compared."""

    def __init__(self, program: Program, data: Mapping[str, str]) -> None:
        self._program, self._data = program, dict(data)
        self._built_in = is_built_in(type(program))
        self._described = {PROGRAM: type(program).__name__}
        for name, value in (attributes(program) | fields_of(program)).items():
            try:
                self._described[PARAMETER + name] = describe(name, value, program)
            except Incomparable as why:
                raise refusal(f"The parameter {name!r}", program, why) from None
        self._first_code = None if self._built_in else _code_of(program)

    def record(self, finished: bool) -> Record:
        # A run may fill a global cache. A new process finds it as it was, and this one as it is.
        known = finished and self._first_code
        code = sorted({known, _code_of(self._program)}) if known else []
        return Record(self._data | self._described, _revisions(self._program), finished, code)

    def has_same_parameters(self, saved: Record) -> bool:
        there, here = self._comparable(saved)
        return _only(there, _is_of_program) == _only(here, _is_of_program)

    def require_same(self, saved: Record, url: str) -> None:
        there, here = self._comparable(saved)
        if name := _difference(there, here):
            raise SnapshotError(
                f"The snapshots in {url} are of another job: {name} is {there.get(name, 'absent')} "
                f"there and {here.get(name, 'absent')} here. Use the same input, program and "
                f"parameters, or another folder.{self._hint(saved, name)}"
            )
        for name, value in fields_of(self._program).items() if saved.is_legacy else ():
            if not is_spelled_in_full(value):
                raise SnapshotError(
                    f"An earlier release wrote {url}, and recorded too little of the parameter "
                    f"{name!r} to tell whether it is the same. Use another folder. If you know "
                    "that it is, bsp.resume(bsp.snapshots(folder)[-1], program) continues the run."
                )

    def _comparable(self, saved: Record) -> tuple[dict[str, str], dict[str, str]]:
        """The saved identity and this one, in the terms of the release that saved it."""
        there, unrecorded = saved.identity, {FORK_DIRECTION, FORK_HISTORY} - saved.identity.keys()
        data = _only(self._data, lambda name: name not in unrecorded)
        if not saved.is_legacy:
            return there, data | self._described
        spelled = {PARAMETER + name: brief(v) for name, v in fields_of(self._program).items()}
        here = data | spelled | {PROGRAM: self._described[PROGRAM]}
        if self._built_in:  # edge columns that it does not read are now merged differently
            return _only(there, _matters_to_built_ins), _only(here, _matters_to_built_ins)
        return there, here

    def _hint(self, saved: Record, name: str) -> str:
        if not saved.is_legacy or _is_of_program(name):
            return ""
        usable = saved.finished or not saved.is_outdated(self._program)
        return (
            " An earlier release wrote them, and this release may read or merge the same input "
            "differently: see CHANGELOG.md. bsp.snapshots(folder)[-1] still opens"
            + (", and bsp.resume continues it on the graph that was saved." if usable else ".")
        )


def _difference(one: Mapping[str, str], other: Mapping[str, str]) -> str | None:
    names = (name for name in one.keys() | other.keys() if one.get(name) != other.get(name))
    return min(names, key=_most_telling, default=None)


def _most_telling(name: str) -> tuple[bool, bool, bool, bool, bool, str]:
    """Name the difference that explains the others."""
    vague = name == FORK_HISTORY, "checksum" in name, name.endswith("rows"), "column" in name
    return name != PROGRAM, *vague, name


def _only(identity: Mapping[str, str], wanted: Callable[[str], bool]) -> dict[str, str]:
    return {name: text for name, text in identity.items() if wanted(name)}


def _is_of_program(name: str) -> bool:
    return name == PROGRAM or name.startswith(PARAMETER)


def _matters_to_built_ins(name: str) -> bool:
    column = name.startswith("the checksum of edge column ") and not name.endswith(" 'weight'")
    return not column and name != "the checksum of whole edge rows"


def _code_of(program: Program) -> str:
    """A hash of the user's classes, and of all that their methods refer to."""
    try:
        return digest(type(program), program, strict=False)
    except Incomparable:
        return uuid.uuid4().hex  # which no later run has


def _revisions(program: Program, of_user: bool = True) -> dict[str, int]:
    """A parameter called `revision` is no revision, nor is an attribute that is no integer."""
    kinds = [kind for kind in type(program).__mro__ if of_user or is_built_in(kind)]
    fields = {*attributes(program), *fields_of(program)}
    declared = {
        kind.__name__: vars(kind).get("revision")
        for kind in kinds
        if is_built_in(kind) or "revision" not in fields
    }
    return {
        name: number for name, number in declared.items() if type(number) is int and number != 1
    }
