"""The command `bsp-dask`."""

from typing import Any

import click

from bsp_dask.cli.commands import info, run, snapshots
from bsp_dask.cli.exits import exit_codes
from bsp_dask.cli.mistakes import WORDS, handling_mistakes

__all__ = ["main"]


class _Main(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[WORDS] = [*args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with exit_codes(), handling_mistakes(ctx):
            return super().invoke(ctx)


@click.group(
    "bsp-dask",
    cls=_Main,
    commands=[info, run, snapshots],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="bsp-dask", message="bsp-dask %(version)s")
def main() -> None:
    """Graph algorithms and Pregel programs, on threads or on a Dask cluster.

    \b
      bsp-dask info edges.parquet
      bsp-dask run pagerank edges.parquet -o ranks/
    """
