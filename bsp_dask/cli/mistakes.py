"""A command that ends before its job starts: a wrong flag, or a program that cannot be imported.

Click quotes what was typed, which may be a URL with a password. And the statistics of an earlier
run must not pass for this one's. Both need Dask, so it is imported only in those cases.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from bsp_dask.cli.loading import load
from bsp_dask.errors import Error

# Keys of click's `meta`: the command line, and whether the job has taken over the statistics.
WORDS, STARTED = "bsp_dask.words", "bsp_dask.started"


@contextmanager
def handling_mistakes(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except (click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        words = ctx.meta[WORDS]
        cause = Error(error.format_message()) if isinstance(error, click.UsageError) else error
        if ctx.invoked_subcommand == "run" and STARTED not in ctx.meta:
            name, others = _find_stats(words)
            if name:
                load("stats").record_refusal(name, others, cause)
        if isinstance(error, click.UsageError) and "://" in error.message:
            raise click.UsageError(_without_credentials(str(cause), words), error.ctx) from None
        raise


def _without_credentials(message: str, words: Sequence[str]) -> str:
    from bsp_dask.runtime.credentials import remember_credentials, without_credentials

    for word in words:
        remember_credentials(word, None)
    return without_credentials(message)


def _find_stats(words: Sequence[str]) -> tuple[str | None, list[str]]:
    """The value of `--stats`, and the other words, however wrong those are."""
    command = click.Command(None, params=[click.Option(["--stats"])], add_help_option=False)
    found = command.make_context(
        None, [*words], resilient_parsing=True, ignore_unknown_options=True
    )
    return found.params["stats"], found.args
