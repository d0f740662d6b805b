"""Running a kernel on one partition."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import numba
import numpy as np

from bsp_dask.errors import ProgramError
from bsp_dask.pregel.compute.compiled.code.memory import FULL
from bsp_dask.pregel.compute.compiled.code.support import NAMES
from bsp_dask.pregel.compute.compiled.code.writer import Fault
from bsp_dask.pregel.compute.compiled.inputs import Inputs
from bsp_dask.pregel.compute.compiled.outputs import Outputs
from bsp_dask.pregel.compute.context import ComputeContext
from bsp_dask.pregel.compute.inbox import Inbox

_compiling = threading.Lock()


def compute_compiled(context: ComputeContext, rows: np.ndarray | None, inbox: Inbox) -> None:
    """Compute the active vertices, and in a local phase all rounds. Then apply what they did."""
    kernel, room = context.instructions.kernel, 1
    with _compiling:
        compute = machine_code(kernel.source)
    # The kernel writes only to copies, so it can start again with more room.
    inputs = Inputs(kernel, context, rows, inbox, room)
    while (status := compute(inputs.addresses())) == FULL:
        inputs = Inputs(kernel, context, rows, inbox, room := 4 * room)
    if status:
        _raise(kernel.faults[status - 1], context.vertices.ids[inputs.noted("row")].as_py())
    Outputs(inputs, inbox).flush()


@lru_cache(maxsize=128)
def machine_code(source: str) -> Callable[[np.ndarray], int]:
    """The source holds all that the code depends on, so a process compiles each source once."""
    names: dict[str, Any] = dict(NAMES)
    exec(source, names)
    # Numba's rewrites are for array expressions, and looking for those takes a tenth of its time.
    spared: dict[str, Any] = {"no_rewrites": True, "no_cfunc_wrapper": True}
    jit = numba.njit("int64(int64[::1])", nogil=True, error_model="numpy", **spared)
    return jit(names["compute"])


def _raise(fault: Fault, id: Any) -> NoReturn:
    if fault.type is ProgramError:
        raise ProgramError(f"At vertex {id!r}: {fault.where}: {' '.join(fault.arguments)}")
    error = fault.type(*fault.arguments)
    error.add_note(fault.where)
    error.add_note(f"at vertex {id!r}")
    raise error
