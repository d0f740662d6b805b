"""What a function does and what it refers to, without its file, lines, comments or docstring.

Bytecode is used, and not source, because it is what runs: a file may have been edited since it was
imported, and a notebook's cell has no file.
"""

import dis
import importlib
import importlib.util
import sys
from argparse import Namespace
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType
from typing import Any

# These depend on how lines are broken, or on whether a cell has the import that it uses.
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_NAME": "LOAD_GLOBAL"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_LOCATION = {"__name__", "__file__"}
_CLASS_METADATA = {"__doc__", "__firstlineno__"}


def behavior(code: CodeType) -> list[Any]:
    """The signature, the instructions and the exception handlers. Constants may be more code."""
    bytecode: Any = dis.Bytecode(code)
    steps = _instructions(code)
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return code.co_consts[step.arg or 0]
        return bisect_left(offsets, step.argval) if step.opcode in _JUMPS else step.argval

    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    handlers = [[bisect_left(offsets, at) for at in e[:3]] for e in bytecode.exception_entries]
    names = [step.opname for step in steps]
    return [counts, code.co_varnames, names, [*map(operand, steps)], handlers]


def globals_used(function: FunctionType, is_own: Callable[[str], bool]) -> dict[str, Any]:
    """The globals that it reads, and the user's modules that it imports, by name.

    For `helpers.scale`, where `is_own("helpers")`, only that attribute counts, not the module. The
    same holds for an argparse `Namespace`, since a retry may add `--resume` to it.
    """
    used: dict[str, Any] = {}
    for code in _nested(function.__code__):
        steps = _instructions(code)
        for at, step in enumerate(steps):
            name = step.argval
            if step.opname == "IMPORT_NAME":
                level, members = steps[at - 2].argval, steps[at - 1].argval
                with suppress(Exception):  # the function may have a fallback, or run elsewhere
                    package = function.__globals__.get("__package__")
                    name = importlib.util.resolve_name("." * level + name, package)
                    used |= _imported(name, members) if is_own(name) else {}
            elif step.opname == "LOAD_GLOBAL" and name in function.__globals__:
                value = function.__globals__[name]
                for access in takewhile(lambda s: s.opname == "LOAD_ATTR", steps[at + 1 :]):
                    own = isinstance(value, ModuleType) and is_own(value.__name__)
                    if not ((own or type(value) is Namespace) and access.argval in vars(value)):
                        break
                    name, value = f"{name}.{access.argval}", vars(value)[access.argval]
                used[name] = value
    return {name: value for name, value in used.items() if name not in _LOCATION}


def _imported(name: str, members: tuple[str, ...] | None) -> dict[str, Any]:
    importlib.__import__(name, fromlist=members or ())
    module = sys.modules[name]
    if not members:
        return {f"import {name}": module}
    return {f"import {name}.{member}": getattr(module, member, None) for member in members}


def _instructions(code: CodeType) -> list[dis.Instruction]:
    steps = [
        step._replace(opname=_SAME_AS.get(step.opname, step.opname))
        for step in dis.get_instructions(code)
        if step.opname not in _PADDING
    ]
    # The body of a class loads and stores its docstring and, from Python 3.13, its line number.
    notes = {
        at for at, s in enumerate(steps) if s.opname == "STORE_NAME" and s.argval in _CLASS_METADATA
    }
    return [step for at, step in enumerate(steps) if not {at, at + 1} & notes]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
