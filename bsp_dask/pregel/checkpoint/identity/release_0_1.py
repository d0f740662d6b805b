"""Reading the manifests of release 0.1. Nothing here is used to write a folder.

That release hashed no objects. It spelled out every value, if need be by its name or `repr`, which
can be the same for two different values.
"""

import dataclasses
import datetime
import inspect
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from pathlib import PurePath
from types import ModuleType, NoneType
from typing import Any, Self
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from bsp_dask.errors import SnapshotError
from bsp_dask.pregel.checkpoint.identity.describe import (
    Speller,
    arguments_of,
    fields_of,
    is_spelled_by_fields,
)
from bsp_dask.pregel.checkpoint.identity.job import (
    PARAMETER,
    PROGRAM,
    Job,
    JobRecord,
    is_of_program,
)
from bsp_dask.pregel.model.program import Call, Program, is_built_in

# Release 0.1 did not record that a run had finished, but these built-ins ended in a phase that
# they called only once.
_LAST_PHASES = {
    "Clustering": "divide",
    "Degrees": "count",
    "Louvain": "name",
    "SemiClustering": "finish",
    "StrongComponents": "take_name",
    "Triangles": "finish",
}
# These ended at the first row of this kind. Any other starts again when its revision changes.
_LAST_ROWS: dict[str, Callable[[Mapping[str, Any]], bool]] = {
    "Bfs": lambda row: not (row["awake"] or row["messages"]),
    "ConnectedComponents": lambda row: (
        row["phase"] == "hook" and not row["messages"] and row["aggregates"].get("moved") == 0
    ),
    "CoreNumber": lambda row: row["phase"] == "lower" and row["aggregates"].get("fallen") == 0,
    "ShortestPaths": lambda row: (
        row["aggregates"].get("undecided") == 0
        if row["phase"] == "choose"
        else row["phase"].endswith("_flat") and not (row["awake"] or row["messages"])
    ),
}
# Types whose `repr` differs for any two values.
_EXACT_REPR = (
    *(complex, range, slice, bytearray, Decimal, Fraction, Enum, PurePath, UUID, np.dtype),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, pa.DataType),
    *(type(pd.NA), pd.Period, pd.Interval),
)


class LegacyRecord(JobRecord):
    @classmethod
    def of(cls, manifest: Mapping[str, Any]) -> Self:
        identity, last = manifest["identity"], manifest["history"][-1]
        name = identity[PROGRAM]
        converged = name in _LAST_ROWS and _LAST_ROWS[name](last)
        return cls(identity, None, converged or last["phase"] == _LAST_PHASES.get(name), [])

    def is_outdated(self, program: Program) -> bool:
        """Only built-in classes count: a user's attribute `revision` meant nothing then."""
        built_in = filter(is_built_in, type(program).__mro__)
        revised = any(vars(kind).get("revision", 1) != 1 for kind in built_in)
        return revised and self.identity[PROGRAM] == type(program).__name__

    def require_same(self, job: Job, url: str) -> None:
        super().require_same(job, url)
        for name, value in fields_of(job.program).items():
            speller = _LegacySpeller()
            speller.text(value)
            if speller.ambiguous:
                raise SnapshotError(
                    f"An earlier release wrote {url}, and recorded too little of the parameter "
                    f"{name!r} to tell whether it is the same. Use another folder. If you know "
                    "that it is, bsp.resume(bsp.snapshots(folder)[-1], program) continues the run."
                )

    def _differences(self, job: Job) -> dict[str, tuple[str, str]]:
        brief = _LegacySpeller().brief
        spelled = {PARAMETER + name: brief(v) for name, v in fields_of(job.program).items()}
        found = self._compare(job.data | spelled | {PROGRAM: type(job.program).__name__})
        if is_built_in(type(job.program)):  # edge columns that it ignores are merged differently
            return {name: texts for name, texts in found.items() if _matters_to_built_ins(name)}
        return found

    def _hint(self, job: Job, name: str) -> str:
        if is_of_program(name):
            return ""
        usable = self.finished or not self.is_outdated(job.program)
        return (
            " An earlier release wrote them, and this release may read or merge the same input "
            "differently: see CHANGELOG.md. bsp.snapshots(folder)[-1] still opens"
            + (", and bsp.resume continues it on the graph that was saved." if usable else ".")
        )


def spell_call(call: Call) -> str:
    """The call as that release logged it."""
    texts = (f"{name}={_LegacySpeller().brief(value)}" for name, value in arguments_of(call))
    return f"{call.phase}({', '.join(texts)})"


def _matters_to_built_ins(name: str) -> bool:
    column = name.startswith("the checksum of edge column ") and not name.endswith(" 'weight'")
    return not column and name != "the checksum of whole edge rows"


class _LegacySpeller(Speller):
    """Also spells tables and functions."""

    ambiguous = False  # set once it has given a text that another value could have too

    def object_text(self, value: Any) -> str:
        if isinstance(value, pd.Index | ExtensionArray):
            return self.text(value.tolist())
        if isinstance(value, pa.Array | pa.ChunkedArray | pa.Table | pa.RecordBatch):
            return self.text(value.to_pylist())
        if isinstance(value, pd.Series | pd.DataFrame):
            return self.text([value.axes, value.to_numpy(object)])
        if isinstance(value, partial):
            return f"partial({self.text([value.func, value.args, value.keywords])})"
        if inspect.isfunction(value):
            self.ambiguous = True
            held = [*inspect.getclosurevars(value).nonlocals.values(), *(value.__defaults__ or ())]
            others = [item for item in held if item is not value]  # a closure may hold itself
            return value.__qualname__ + (self.text(others) if others else "")
        owner = getattr(value, "__self__", None) if inspect.isroutine(value) else None
        if not isinstance(owner, ModuleType | NoneType | Program):
            return f"{self.text(owner)}.{value.__name__}"
        if hasattr(value, "__qualname__"):
            self.ambiguous |= getattr(value, "__module__", None) not in ("builtins", "numpy")
            return value.__qualname__
        if is_spelled_by_fields(value):
            self.ambiguous |= not (dataclasses.is_dataclass(value) or fields_of(value))
        else:
            self.ambiguous |= not isinstance(value, _EXACT_REPR)
        return super().object_text(value)
