"""The flags that do not depend on the algorithm, in the sections that `--help` shows."""

import json
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, get_args

import click

from bsp_dask.cli.declarations import declared

Missing = declared("bsp_dask.graph.build.ranges", "Missing")
How = declared("bsp_dask.graph.merging", "How")


class Flag(click.Option):
    def __init__(self, names: str, help: str, section: str = "", **settings: Any) -> None:
        super().__init__(names.split(), help=help, **settings)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        extra = super().get_help_extra(ctx)
        extra.pop("range", None)  # hides "[x>=1]" after every count
        return extra


class SectionedCommand(click.Command):
    """A command whose `--help` has a section for each kind of flag."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        for title, members in groupby(flags, lambda flag: getattr(flag, "section", "Other")):
            with formatter.section(title):
                records = (flag.get_help_record(ctx) for flag in members)
                formatter.write_dl([record for record in records if record])


def given(flags: Iterable[Flag], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of those flags that were used. The library has the defaults of the others."""
    picked = {flag.name: values[flag.name] for flag in flags if flag.name}
    return {name: value for name, value in picked.items() if value not in (None, ())}


def _section(title: str, *flags: Flag) -> list[Flag]:
    for flag in flags:
        flag.section = title
    return [*flags]


def _settings(ctx: click.Context, flag: click.Parameter, pairs: Iterable[str]) -> Any:
    settings = {}
    for key, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise click.BadParameter("Write it as KEY=VALUE.")  # the text may be a secret
        try:
            settings[key] = json.loads(text.lower() if text in ("True", "False") else text)
        except ValueError:
            settings[key] = text
    return settings or None


def _merge_rules(ctx: click.Context, flag: click.Parameter, words: Iterable[str]) -> Any:
    rules = {name or "weight": how for name, _, how in (word.rpartition("=") for word in words)}
    for how in rules.values():
        click.Choice(get_args(How)).convert(how, flag, ctx)
    return rules or None


def _one_or_pair(ctx: click.Context, flag: click.Parameter, columns: tuple[str, ...]) -> Any:
    return columns[0] if len(columns) == 1 else columns


_COLUMN_OR_PAIR: dict[str, Any] = {"metavar": "COLUMN", "multiple": True, "callback": _one_or_pair}
_COUNT: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N"}

STORAGE = _section(
    "Storage",
    Flag(
        "--storage-option storage_options",
        "An fsspec option for every URL, such as anon=true. Repeatable.",
        metavar="KEY=VALUE",
        multiple=True,
        callback=_settings,
    ),
)

INPUT = click.Argument(["input"], nargs=-1, required=True, metavar="INPUT...")

READING = _section(
    "Reading",
    Flag(
        "--src",
        "Where edges start: a column's name, or its number from 0. Give it twice for a column of "
        "types and a column of ids.",
        **_COLUMN_OR_PAIR,
    ),
    Flag("--dst", "Where edges end.", **_COLUMN_OR_PAIR),
    Flag(
        "--types",
        "The kinds of vertex that edges join, as in: user device.",
        nargs=2,
        metavar="SRC DST",
    ),
    Flag("--weight", "The weights, if not in a column called weight.", metavar="COLUMN"),
    Flag("--unweighted", "Ignore the weights.", is_flag=True),
    Flag(
        "--column columns",
        "A further edge column to keep, or all. Repeatable.",
        metavar="COLUMN",
        multiple=True,
    ),
    Flag(
        "--where filters",
        "Keep the edges that meet it, as in 'score>=0.9'. Repeatable.",
        metavar="CONDITION",
        multiple=True,
    ),
    Flag("--vertices", "A table of all vertices.", metavar="PATH"),
    Flag("--id", "Its ids, if not in a column called id.", **_COLUMN_OR_PAIR),
    Flag(
        "--missing",
        "What becomes of an edge with an end that the vertices lack.",
        type=click.Choice(get_args(Missing)),
    ),
    Flag(
        "--directed/--undirected",
        "By default what the file declares, or else directed.",
        default=None,
    ),
    Flag(
        "--duplicates",
        "Merge repeated edges: the weights by sum, min or max, and a column by COLUMN=RULE. "
        "Repeatable.",
        metavar="RULE",
        multiple=True,
        callback=_merge_rules,
    ),
    Flag("--header/--no-header", "Whether text begins with column names.", default=None),
    Flag("--separator", "Between the fields of text: a character, tab or space.", metavar="CHAR"),
    Flag("--decimal", "The decimal mark in text: . or ,", metavar="CHAR"),
    Flag("--encoding", "Of text that is not UTF-8, such as cp1252.", metavar="NAME"),
    Flag(
        "--version",
        "Of a Delta table; by default the newest.",
        type=click.IntRange(min=0),
        metavar="N",
    ),
)

OUTPUT = _section(
    "Output",
    Flag(
        "-o --output",
        "A folder for Parquet, or a file: .parquet, .csv, .tsv, .txt, .csv.gz. "
        "Without it there is only a summary.",
        metavar="PATH",
    ),
    Flag("--format", "Write a Delta table.", type=click.Choice(["delta"])),
    Flag("--overwrite", "Replace an earlier result.", is_flag=True),
    Flag("-q --quiet", "Leave out progress and notes.", is_flag=True),
)

EMITTED = Flag("--emitted", "Where to write the emitted rows, like -o.", "Output", metavar="PATH")

RUNNING = _section(
    "Running",
    Flag("--checkpoint", "Save snapshots in this folder or URL.", metavar="DIR"),
    Flag(
        "--checkpoint-every", "Supersteps between snapshots. By default, paced by time.", **_COUNT
    ),
    Flag("--keep", "How many snapshots stay; two by default.", **_COUNT),
    Flag("--resume", "Go on from the newest snapshot, if there is one.", is_flag=True),
    Flag("--max-supersteps", "Fail rather than run more than these.", **_COUNT),
    Flag("--report", "Write a page about the run, refreshed as it goes.", metavar="FILE"),
    Flag("--stats", "Write the run's sizes, times and outcome as JSON.", metavar="FILE"),
)

PARTITIONS = Flag(
    "--partitions npartitions", "By default it follows cores, memory and data.", **_COUNT
)

CLUSTER = _section(
    "Cluster (threads by default)",
    Flag("--workers", "Start this many worker processes here.", **_COUNT),
    Flag("--scheduler", "Join the cluster of this `dask scheduler`.", metavar="ADDRESS"),
    Flag("--memory", "Use at most this much, such as 6GB. The rest goes to disk.", metavar="SIZE"),
    PARTITIONS,
)
