"""Help and mistakes in flags are answered from the source, without importing what computes."""

import subprocess
import sys
from pathlib import Path

import click
import pytest

from bsp_dask.cli.commands import _command
from bsp_dask.cli.declarations import Declaration
from bsp_dask.cli.jobs import Algorithm, library
from tests.cli.support import DATA

ANSWER_AND_LIST_IMPORTS = """
import gc, sys
from bsp_dask.__main__ import main

for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as stop:
        print("exit", stop.code)
    assert gc.isenabled()
print(*sys.modules)
"""


def test_help_and_mistakes_import_no_library_but_click():
    helps = ["--help", "--version", "info -h", "snapshots -h", "run -h"]
    helps += [f"run {name} -h" for name in library()]
    mistakes = ["--hlep", "rnu", "info", "run pagernk x", "run pagerank x --dampng 1"]
    mistakes += ["run pagerank x --damping high", "run bfs x", "info x --duplicates most"]
    command = [sys.executable, "-c", ANSWER_AND_LIST_IMPORTS, *helps, *mistakes]
    done = subprocess.run(command, cwd=DATA.parent, capture_output=True, text=True, check=True)
    *lines, imported = done.stdout.splitlines()
    codes = [line for line in lines if line.startswith("exit ")]
    assert codes == ["exit 0"] * len(helps) + ["exit 2"] * len(mistakes)
    assert "Did you mean pagerank?" in done.stderr
    assert "--damping" in done.stderr
    slow = {"dask", "distributed", "fsspec", "numba", "numpy", "pandas", "pyarrow", "rich"}
    assert not slow & {*imported.split()}


@pytest.mark.parametrize("name", library())
def test_the_source_gives_the_same_command_as_the_imported_function(name):
    def described(job):
        command = _command(name, job)
        kinds = [(vars(p).get("collect"), vars(p).get("is_table")) for p in command.params]
        return command.get_help(click.Context(command)), kinds, job.declaration.defaults

    job = library()[name]
    assert described(job) == described(Algorithm(Declaration.of(job.definition)))


def test_help_lists_each_algorithm_under_a_question(cli):
    sections = [text.splitlines() for text in cli("run --help").stdout.split("\n\n")]
    listed = [
        (line.split()[0], title)
        for title, *lines in sections
        for line in lines
        if title.endswith("?") and line[2] != " "
    ]
    assert sorted(name for name, _ in listed) == sorted(library())
    assert ("pagerank", "Who matters?") in listed


RUN_AND_LIST_IMPORTS = """
import gc, sys
from bsp_dask.__main__ import main

collections = []
gc.callbacks.append(lambda phase, info: collections.append(phase))
try:
    main()
finally:
    assert collections
    print(*sys.modules)
    import scipy  # is hidden only while Dask is imported

    # Loading a kernel skipped this refresh. One that linked to a symbol from it would crash.
    from llvmlite import binding
    from numba.core.registry import cpu_target

    skipped = []
    binding.add_symbol = lambda name, address: skipped.append(name)
    cpu_target.target_context.refresh()
    assert not skipped, skipped
"""


def test_a_job_imports_neither_scipy_nor_the_compiler_once_its_kernels_are_cached(cli):
    line = ["run", "degrees", str(Path("pair.csv").resolve())]
    expected = cli("", *line).stdout
    unused = {"scipy.sparse", "scipy.linalg", "numba.np.linalg", "bokeh", "networkx"}
    unused |= {"bsp_dask.report", "bsp_dask.workflow"}

    def needless_imports():
        command = [sys.executable, "-c", RUN_AND_LIST_IMPORTS, *line]
        done = subprocess.run(command, cwd=DATA.parent, capture_output=True, text=True, check=True)
        *summary, imported = done.stdout.splitlines()
        assert summary == expected.splitlines()
        return unused & {*imported.split()}

    # Another test process may have overwritten a cache's index. Then the first try fills it again.
    assert not (needless_imports() and needless_imports())
