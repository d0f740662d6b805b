"""Which job a snapshot belongs to, and whether a run is that job.

A job is its data, and its program's name and parameters: a folder is refused if any differs. The
program's code decides only whether a finished result is still valid, and its revision whether a
partial run can continue.
"""

import dataclasses
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from bsp_dask.errors import SnapshotError
from bsp_dask.pregel.checkpoint.identity.content import Incomparable, attributes, digest
from bsp_dask.pregel.checkpoint.identity.describe import describe, fields_of, refusal
from bsp_dask.pregel.model.program import Program, is_built_in
from bsp_dask.runtime.credentials import redact_url

PROGRAM, PARAMETER = "the program", "the parameter "
# These two are compared only where the manifest has them. Release 0.1 did not record them.
FORK_DIRECTION, FORK_HISTORY = "the direction forked from", "the history forked from"


class Job:
    """A run's program and data. Making one refuses a parameter that cannot be compared."""

    def __init__(self, program: Program, data: Mapping[str, str]) -> None:
        self.program, self.data = program, dict(data)
        self.identity = self.data | {PROGRAM: type(program).__name__}
        for name, value in _parameters(program).items():
            try:
                self.identity[PARAMETER + name] = describe(name, value, program)
            except Incomparable as why:
                raise refusal(f"The parameter {name!r}", program, why) from None
        self._first_code = None if is_built_in(type(program)) else _code_of(program)

    def record(self, finished: bool) -> "JobRecord":
        code = []
        if finished and self._first_code:
            # A run may fill a global cache, which changes the hash. A retry in a new process has
            # the hash from before the run, and a retry in this process the one from after it.
            code = sorted({self._first_code, _code_of(self.program)})
        return JobRecord(self.identity, _revisions(self.program), finished, code)


@dataclass(frozen=True)
class JobRecord:
    """What a manifest says about its job. The fields are keys of the manifest."""

    identity: dict[str, str]
    revisions: dict[str, int] | None  # by class, where it is not 1; None in release 0.1
    finished: bool
    code: list[str]  # the hashes of the user's code that finished the run

    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Self:
        return cls(*(manifest[field.name] for field in dataclasses.fields(cls)))

    @property
    def data(self) -> dict[str, str]:
        """The entries about the graph, or about the superstep that was forked."""
        return {name: text for name, text in self.identity.items() if not is_of_program(name)}

    def is_outdated(self, program: Program) -> bool:
        """Whether another revision of this program wrote it."""
        same_name = self.identity[PROGRAM] == type(program).__name__
        return same_name and self.revisions != _revisions(program)

    def has_other_code(self, program: Program) -> bool:
        """Whether a user's program finished this run, with code other than this program's."""
        return bool(self.code) and _code_of(program) not in self.code

    def has_same_parameters(self, job: Job) -> bool:
        return not any(map(is_of_program, self._differences(job)))

    def require_same(self, job: Job, url: str) -> None:
        if differences := self._differences(job):
            name = min(differences, key=_vagueness)
            there, here = map(redact_url, differences[name])
            raise SnapshotError(
                f"The snapshots in {url} are of another job: {name} is {there} there and {here} "
                "here. Use the same input, program and parameters, or another folder."
                + self._hint(job, name)
            )

    def _differences(self, job: Job) -> dict[str, tuple[str, str]]:
        """`LegacyRecord` overrides this and `_hint`."""
        return self._compare(job.identity)

    def _compare(self, identity: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """The saved text and the given one, for each entry in which they differ."""
        names = self.identity.keys() | (identity.keys() - {FORK_DIRECTION, FORK_HISTORY})
        texts = {n: (self.identity.get(n, "absent"), identity.get(n, "absent")) for n in names}
        return {name: pair for name, pair in texts.items() if pair[0] != pair[1]}

    def _hint(self, job: Job, name: str) -> str:
        return ""


def is_of_program(name: str) -> bool:
    return name == PROGRAM or name.startswith(PARAMETER)


def _vagueness(name: str) -> tuple[bool, bool, bool, bool, bool, str]:
    """A sort key that puts first the difference most likely to explain the others."""
    vague = name == FORK_HISTORY, "checksum" in name, name.endswith("rows"), "column" in name
    return name != PROGRAM, *vague, name


def _parameters(program: Program) -> dict[str, Any]:
    return attributes(program) | fields_of(program)


def _code_of(program: Program) -> str:
    """A hash of the user's classes, and of all that their methods refer to."""
    try:
        return digest(type(program), program, strict=False)
    except Incomparable:
        return uuid.uuid4().hex  # so that it matches no later run


def _revisions(program: Program) -> dict[str, int]:
    """Each class's `revision`, unless that is 1, is not an integer, or is a user's parameter."""
    declared = {
        kind.__name__: vars(kind).get("revision")
        for kind in type(program).__mro__
        if is_built_in(kind) or "revision" not in _parameters(program)
    }
    return {
        name: number for name, number in declared.items() if type(number) is int and number != 1
    }
