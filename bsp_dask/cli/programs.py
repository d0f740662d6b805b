"""A user's program, given as `my_file.py:MyProgram`."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any

import cloudpickle

from bsp_dask.cli.declarations import Declaration
from bsp_dask.cli.exits import MODULE
from bsp_dask.cli.jobs import Keywords, Result
from bsp_dask.errors import Error
from bsp_dask.pregel import Key, Program, run
from bsp_dask.pregel.model.program import phases_of
from bsp_dask.pregel.model.types import Field


@dataclass(frozen=True)
class UsersProgram:
    definition: type[Program]
    tables = ()
    skipped = 0
    gives_routes = False
    flag_names = MappingProxyType[str, str]({})

    @property
    def declaration(self) -> Declaration:
        return Declaration.of(self.definition)

    @property
    def emits(self) -> Mapping[str, Field]:
        return next((each.emits for each in phases_of(self.definition).values() if each.emits), {})

    def compute(self, inputs: list[Any], arguments: Keywords, options: Keywords) -> list[Result]:
        """The vertices, and then the emitted rows if it has any."""
        program = self.definition(**arguments)
        last = run(inputs[0], program, **options)
        vertices = last.vertices.drop(columns="halted")
        results = [Result(vertices, [*program.state], ["id"], last.aggregates)]
        keys = [name for name, column in self.emits.items() if column.type is Key]
        return [*results, Result(last.emitted, [], keys)] if self.emits else results


def load_program(reference: str) -> type[Program]:
    """Run the file. The class's name can be left out if the file defines just one program."""
    file, _, name = (f"{reference}:" if reference.endswith(".py") else reference).rpartition(":")
    module = _execute(Path(file))
    programs = {
        label: value
        for label, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Program)
    }
    own = [label for label, program in programs.items() if program.__module__ == MODULE]
    if not name and len(own) == 1:
        name = own[0]
    if name in programs:
        return programs[name]
    if not own:
        raise Error(f"{file} defines no program. Subclass bsp.VertexProgram or bsp.Program there.")
    problem = f"has no program called {name!r}" if name else "has several programs"
    raise Error(f"{file} {problem}. Name one of {', '.join(own)}, as in {file}:{own[0]}.")


def _execute(file: Path) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise Error(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    file = file.resolve()
    module = sys.modules[MODULE] = ModuleType(MODULE)
    module.__file__ = str(file)
    cloudpickle.register_pickle_by_value(module)  # no worker can import it
    sys.path.append(str(file.parent))
    exec(compile(source, file, "exec"), vars(module))
    return module
