"""What the package declares, read from its source instead of imported.

To import an algorithm is to import Dask and Numba, which `--help` must not wait for. So its
signature is taken from its file, and each name in an annotation is followed to its definition.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module, resources
from typing import Any, get_type_hints

PACKAGE = "bsp_dask"
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Declaration:
    """The name, docstring and signature of a function or a class."""

    name: str
    docstring: str
    defaults: Mapping[str, Any]  # of every named parameter, in order; REQUIRED if it has none
    hints: Mapping[str, Any]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Declaration":
        parameters = inspect.signature(function).parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        defaults = {parameter.name: parameter.default for parameter in named}
        docstring = inspect.cleandoc(function.__doc__ or "")
        if docstring.startswith(f"{function.__name__}("):  # a dataclass that has no docstring
            docstring = ""
        return cls(function.__name__, docstring, defaults, get_type_hints(function))


class _Opaque(type):
    """Stands for a class, or for anything of another library. It equals only itself."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return _opaque(f"{cls.__name__}.{name}")

    def __getitem__(cls, arguments: Any) -> type:
        return cls


@cache
def _opaque(name: str) -> type:
    return _Opaque(name, (), {})


class _Names(dict[str, Any]):
    """The globals of a module. Only the statement that defines a name is run, on its first use."""

    def __init__(self, module: str) -> None:
        root = resources.files(PACKAGE)  # it may be in a zip file that was sent to the workers
        path = module.removeprefix(f"{PACKAGE}.").replace(".", "/")
        file = root / (f"{path}/__init__.py" if (root / path).is_dir() else f"{path}.py")
        self._module, self._statements = module, ast.parse(file.read_bytes()).body

    def __missing__(self, name: str) -> Any:
        self[name] = self._define(name)
        return self[name]

    def _define(self, name: str) -> Any:
        for statement in reversed(self._statements):
            match statement:
                case ast.Import(aliases) if found := _bound(name, aliases):
                    return _library(found)
                case ast.ImportFrom(str(module), aliases) if found := _bound(name, aliases):
                    if module.partition(".")[0] == PACKAGE:
                        return declared(module, found)
                    return getattr(_library(module), found)
                case ast.Assign([ast.Name(found)], value) if found == name:
                    return self._evaluate(value)
                case ast.AnnAssign(ast.Name(found), _, ast.expr() as value) if found == name:
                    return self._evaluate(value)
                case ast.ClassDef(found) if found == name:
                    return _opaque(f"{self._module}.{name}")
                case ast.FunctionDef(found) if found == name:
                    return self._declaration(statement)
        raise KeyError(name)  # `eval` then tries the builtins

    def _declaration(self, function: ast.FunctionDef) -> Declaration:
        arguments = function.args
        positional = [*arguments.posonlyargs, *arguments.args]
        required = [None] * (len(positional) - len(arguments.defaults))
        values = [*required, *arguments.defaults, *arguments.kw_defaults]
        defaults, hints = {}, {"return": self._evaluate(function.returns)}
        for argument, value in zip([*positional, *arguments.kwonlyargs], values):
            defaults[argument.arg] = self._evaluate(value) if value else REQUIRED
            hints[argument.arg] = self._evaluate(argument.annotation)
        return Declaration(function.name, ast.get_docstring(function) or "", defaults, hints)

    def _evaluate(self, node: ast.expr | None) -> Any:
        return node and eval(compile(ast.Expression(node), self._module, "eval"), {}, self)


_names = cache(_Names)


def declared(module: str, name: str) -> Any:
    """A type alias or a constant of one of the package's modules, or a function's `Declaration`."""
    return _names(module)[name]


def _bound(name: str, aliases: list[ast.alias]) -> str | None:
    """What an import statement calls `name`, if anything."""
    return next((each.name for each in aliases if (each.asname or each.name) == name), None)


def _library(module: str) -> Any:
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    return import_module(module) if is_standard else _opaque(module)
