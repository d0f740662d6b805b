"""How kernels are compiled: without the GIL, cached, and once for each combination of dtypes."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils

# For the small functions that kernels call.
inline: Callable[..., Callable[..., Any]] = numba.njit(inline="always")
# For those that are written in LLVM's terms.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic

# How many iterations ahead of its use a value is prefetched.
AHEAD = 12


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function with Numba. It may write only to parameters whose names start `out`.

    Numba compiles a variant for arrays that are writable, strided or unaligned, and which of these
    a worker holds depends on how it came by them. So every input is passed in one form.
    """
    try:
        compiled = numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # no folder to cache in
        compiled = numba.njit(nogil=True)(function)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    written = [name.startswith("out") for name in names]

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*[a if out else _settled(a) for a, out in zip(arguments, written)])

    return call


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to bring `array[index]` into the cache. The index may be out of range."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = builder.gep(data, [context.cast(builder, arguments[1], index, numba.intp)])
        word, pointer = cgutils.int32_t, cgutils.voidptr_t
        type = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, type, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(place, pointer), word(0), word(3), word(1)])

    return numba.void(array, index), generate


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def _settled(argument: Any) -> Any:
    if not isinstance(argument, np.ndarray):
        return argument
    return read_only(
        argument if argument.flags.c_contiguous and argument.flags.aligned else argument.copy()
    )
