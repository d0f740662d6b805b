"""Finding a user's program, given as `my_file.py:MyProgram`."""

import sys
from pathlib import Path
from types import ModuleType

import cloudpickle

from bsp_dask.errors import Error
from bsp_dask.pregel import Program

# Not the file's name, which may be that of a library.
MODULE = "__program__"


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
