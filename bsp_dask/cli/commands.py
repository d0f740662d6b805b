"""The commands, with their flags and help.

This module and those that it imports need only click, so that help and mistakes are answered at
once. A command loads the module that does its work, and Dask with it, when its flags are accepted.
"""

from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click

from bsp_dask.cli import flags
from bsp_dask.cli.jobs import QUESTIONS, Algorithm, algorithm, library
from bsp_dask.cli.loading import load
from bsp_dask.cli.mistakes import STARTED
from bsp_dask.cli.parameters import ID, SECTION, parameters_of, summary_of

if TYPE_CHECKING:
    from bsp_dask.cli.programs import UsersProgram

TARGET = flags.Flag(
    "--target targets",
    "Print the route to this vertex. Repeatable.",
    SECTION,
    type=ID,
    multiple=True,
)
VERIFY = flags.Flag(
    "--verify", "Read every file, and compare its checksum.", "Checks", is_flag=True
)


@click.command(
    cls=flags.SectionedCommand,
    params=[flags.INPUT, *flags.READING, *flags.CLUSTER, *flags.STORAGE],
    options_metavar="[FLAGS]",
)
def info(**values: Any) -> None:
    """Show how a graph is read, its size and its degrees."""
    load("info").show_info(values)


@click.command(
    cls=flags.SectionedCommand,
    params=[click.Argument(["folder"], metavar="DIR"), VERIFY, *flags.STORAGE],
    options_metavar="[FLAGS]",
)
def snapshots(**values: Any) -> None:
    """List the snapshots in a checkpoint folder."""
    load("snapshots").show_snapshots(**values)


class _Jobs(click.Group):
    """A command for each algorithm, and for any program in a file."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*library()]

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if name.endswith(".py") or name.rpartition(":")[0].endswith(".py"):
            programs = load("programs", for_users_code=True)
            return _command(name, programs.UsersProgram(programs.load_program(name)))
        if job := algorithm(name):
            return _command(name, job)
        close = get_close_matches(name.lower(), library())
        guess = f" Did you mean {' or '.join(close)}?" if close else ""
        ctx.fail(
            f"There is no algorithm {name!r}.{guess} `bsp-dask run --help` lists them all. "
            "Name a program of your own as my_file.py:MyProgram."
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        unlisted = library()
        width = max(map(len, unlisted))
        for question, names in [*QUESTIONS.items(), ("Other", "")]:
            jobs = {name: unlisted.pop(name) for name in names.split() or [*unlisted]}
            rows = [(name.ljust(width), summary_of(job.declaration)) for name, job in jobs.items()]
            if rows:
                formatter.write(f"\n{question}\n")
                with formatter.indentation():
                    formatter.write_dl([(name, text.partition("\n\n")[0]) for name, text in rows])


@click.group(cls=_Jobs, subcommand_metavar="ALGORITHM INPUT [FLAGS]", options_metavar="")
def run() -> None:
    """Run an algorithm, or a program of your own, on a graph.

    INPUT holds the edges: a file, a folder, a glob, a URL or a Delta table. Several paths are read
    as one table. An algorithm that takes labels instead of a graph takes their paths.

    \b
      bsp-dask run pagerank edges.parquet -o ranks/
      bsp-dask run my_file.py:MyProgram edges.csv
      bsp-dask run shortest-paths --help
    """


def _command(name: str, job: "Algorithm | UsersProgram") -> click.Command:
    common = [*flags.OUTPUT, *([flags.EMITTED] if job.emits else [])]
    common += [
        *([] if job.tables else flags.READING),
        *flags.RUNNING,
        *flags.CLUSTER,
        *flags.STORAGE,
    ]
    if job.tables:
        common.remove(flags.PARTITIONS)
    inputs = [click.Argument([table]) for table in job.tables] or [flags.INPUT]
    taken = {"--help", *(word for flag in common for word in (*flag.opts, *flag.secondary_opts))}
    parameters = parameters_of(job.declaration, job.skipped, taken, job.flag_names)
    routes = [TARGET] if job.gives_routes else []

    def start(**values: Any) -> None:
        click.get_current_context().meta[STARTED] = True
        load("run").run_job(job, parameters, values)

    return flags.SectionedCommand(
        name,
        callback=start,
        params=[*inputs, *parameters, *routes, *common],
        help=summary_of(job.declaration),
        options_metavar="[FLAGS]",
    )
