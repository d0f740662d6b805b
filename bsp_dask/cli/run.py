"""`bsp-dask run`: check, read, compute, write, and summarize."""

from collections.abc import Sequence

from bsp_dask.cli import flags
from bsp_dask.cli.cluster import computing
from bsp_dask.cli.id_parts import local_type_of, with_id_parts
from bsp_dask.cli.jobs import Algorithm, Keywords
from bsp_dask.cli.output import Output, require_apart
from bsp_dask.cli.parameters import Parameter
from bsp_dask.cli.programs import UsersProgram
from bsp_dask.cli.reading import read, read_id_parts, size_of
from bsp_dask.cli.stats import Stats, measuring_workers, recording
from bsp_dask.cli.summary import ResultSummary, summarize
from bsp_dask.cli.terminal import busy, say
from bsp_dask.io.write.target import Inputs
from bsp_dask.pregel.checkpoint.folder import require_usable
from bsp_dask.pregel.checkpoint.identity.describe import brief
from bsp_dask.pregel.options import Options
from bsp_dask.runtime import recovering
from bsp_dask.runtime.watch.progress import reporter
from bsp_dask.runtime.wording import counted

FORMULA_NOTE = "Put a ' before {} that a spreadsheet would run. For the exact text, write Parquet."


def run_job(
    job: Algorithm | UsersProgram, parameters: Sequence[Parameter], values: Keywords
) -> None:
    paths = [*(values[name] for name in job.tables), values.get("input"), values.get("vertices")]
    paths += flags.given((flag for flag in parameters if flag.is_table), values).values()
    with recording(job.definition.__name__, paths, values) as stats:
        summaries = _run(job, parameters, values, paths, stats)
    for summary in summaries:
        summary.show()


def _run(
    job: Algorithm | UsersProgram,
    parameters: Sequence[Parameter],
    values: Keywords,
    paths: Inputs,
    stats: Stats,
) -> list[ResultSummary]:
    quiet = values["quiet"]

    def tell(message: str) -> None:
        if not quiet:
            say(message)

    options = flags.given([*flags.RUNNING, *flags.STORAGE], values)
    options.pop("stats", None)  # the command's own
    options["progress"] = not quiet
    checked = Options(**options)  # refuses a contradiction before any work
    typed = flags.given(parameters, values)
    tables = [values[name] for name in job.tables]
    require_apart(paths, values)

    with (
        computing(values["workers"], values["scheduler"], values["memory"], tell),
        measuring_workers(stats, values),
    ):
        require_usable(checked)
        identity = f"{job.definition.__name__} {brief(typed)}"
        # By the position of their result.
        unwritten = {
            at: Output(name, identity, paths, values)
            for at, name in enumerate(("output", "emitted"))
            if values.get(name) is not None
        }
        if checked.report is not None:
            reporter(checked.report)  # refuses a bad path
        stats.begin("read")
        if tables:
            graph = read_id_parts(tables[0], values) if unwritten else None
        else:
            graph = read(values)
            stats.note_graph(graph)
            tell(f"{graph.description}\n{size_of(graph)}")
        id_type = graph.id_type if graph else str
        arguments = {
            flag.keyword: flag.argument(typed[flag.name], id_type)
            for flag in parameters
            if flag.name in typed
        }
        targets = [target.parse(id_type) for target in values.get("targets", ())]
        if graph and targets:
            graph.keys(targets, "target")

        def attempt() -> list[ResultSummary]:
            stats.begin("compute")
            try:
                results = job.compute(tables or [graph], arguments, options)
            finally:
                options["resume"] = "checkpoint" in options  # for the next try, after a loss
            stats.begin("write")
            for at, output in [*unwritten.items()]:
                with busy("Writing the result", quiet):
                    local_type = local_type_of(graph) if graph else None
                    written = output.write(
                        with_id_parts(results[at].table, results[at].ids, local_type)
                    )
                del unwritten[at]
                stats.note_output(written)
                tell(f"Wrote {counted(written.rows, 'row')} to {written.path}.")
                if written.guarded:
                    say(FORMULA_NOTE.format(counted(written.guarded, "cell")))
            stats.begin("summarize")
            with busy("Summing up", quiet):
                return [each for result in results for each in summarize(result, targets)]

        return recovering(attempt)
