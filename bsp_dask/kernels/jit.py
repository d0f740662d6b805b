"""How kernels are compiled: without the GIL, cached, and once for each combination of dtypes."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import chain, repeat
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils

from bsp_dask.errors import ProgramError
from bsp_dask.kernels.cache import CheckedCache

# For functions that kernels call. Once inlined, they check bounds only if the kernel does.
inline: Callable[..., Callable[..., Any]] = numba.njit(inline="always", boundscheck=True)
# For functions that generate LLVM instructions.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic

# How many iterations ahead of its use a value is prefetched.
AHEAD = 12


def routine(function: Callable[..., Any], check_bounds: bool = False, cache: bool = True) -> Any:
    """Compile a function with Numba, for other compiled code to call."""
    # Nothing calls it through a C pointer, and the wrapper for that is slow to compile.
    options: dict[str, Any] = {"nogil": True, "boundscheck": check_bounds, "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    if cache:
        with suppress(RuntimeError):  # no folder to cache in
            compiled._cache = CheckedCache(function)
    return compiled


def kernel(
    function: Callable[..., Any], check_bounds: bool = False, cache: bool = True
) -> Callable[..., Any]:
    """Compile a function with Numba. It may write only to parameters whose names start `out`.

    Numba compiles separately for writable, strided and unaligned arrays, and a worker may hold any
    of these. So every input array, in a tuple too, is passed read-only, contiguous and aligned.
    """
    compiled = routine(function, check_bounds, cache)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        inputs = map(_normalized, chain(names, repeat("")), arguments)
        try:
            return compiled(*inputs, **{name: _normalized(name, a) for name, a in named.items()})
        except numba.TypingError as error:
            raise ProgramError(
                f"Numba cannot compile {function.__name__}. A kernel takes numbers, NumPy arrays "
                "and tuples of them, writes only to parameters whose names start with 'out', and "
                f"calls your functions only if they have @bsp.arrays.inline.\n{error}"
            ) from None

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
    view.setflags(write=False)
    return view


def _normalized(name: str, argument: Any) -> Any:
    return argument if name.startswith("out") else _as_input(argument)


def _as_input(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        flags = argument.flags
        return read_only(argument if flags.c_contiguous and flags.aligned else argument.copy())
    if isinstance(argument, tuple):  # a named tuple keeps its class
        return tuple.__new__(type(argument), map(_as_input, argument))
    return argument
