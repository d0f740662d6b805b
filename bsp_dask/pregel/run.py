"""The Pregel loop, and the three ways to start it: `run`, `steps` and `resume`."""

from collections.abc import Iterator
from typing import Unpack

from bsp_dask.graph import Graph
from bsp_dask.pregel.checkpoint.snapshot import saved_job
from bsp_dask.pregel.checkpoint.starting_point import StartingPoint
from bsp_dask.pregel.checkpoint.supervisor import Supervisor
from bsp_dask.pregel.master import MasterRunner, require_continuable
from bsp_dask.pregel.model.program import Program
from bsp_dask.pregel.options import Options, RunOptions, checks_options
from bsp_dask.pregel.result import Superstep
from bsp_dask.pregel.serial.limit import measured_again
from bsp_dask.pregel.superstep import superstep
from bsp_dask.pregel.totals import with_arguments
from bsp_dask.runtime.watch.progress import Status
from bsp_dask.runtime.watch.workers import with_load

# The scheduler remembers the tasks of at most this many supersteps.
REMEMBERED = 32


def _loop(job: Supervisor, status: Status) -> Iterator[int]:
    """Run supersteps until the master returns, and yield the number of each at its barrier.

    The supervisor calls this again if the cluster loses data, and saves `job.state` if it fails.
    """
    job.state = measured_again(job.restore(status))
    master = MasterRunner(job.start.program, job.state.rows)
    status.metrics = master.metrics
    while master.call:
        job.check_may_continue(job.state)
        arguments = master.describe_arguments(strict=job.checkpoint is not None)
        job.state = with_arguments(superstep(job.state, master.call), arguments)
        job.state = job.state.with_last_row(metrics=master.advance(job.state.rows[-1]))
        job.finished = master.call is None
        status.update(rows=job.state.rows, workers=with_load(status.workers, job.state.load))
        if job.checkpoint and not job.finished:
            job.state = job.checkpoint.save_if_due(job.state)
        if len(job.state.rows) % REMEMBERED == 0:
            job.state = job.state.without_past()
        yield job.state.number
    if job.checkpoint:
        job.checkpoint.save(job.state, finished=True)


@checks_options
def run(graph: Graph, program: Program, **options: Unpack[RunOptions]) -> Superstep:
    """Run a program from superstep 0 to its end, and return the last superstep.

    Parameters
    ----------
    checkpoint : path or URL, optional
        A folder for snapshots. The last state is always saved.
    checkpoint_every : int, optional
        Supersteps between snapshots. By default they take under a tenth of the run's time.
    keep : int
        How many snapshots to keep; two by default.
    resume : bool
        Continue from the folder's newest snapshot, if it has one.
    storage_options : dict, optional
        For the folder's fsspec filesystem.
    max_supersteps : int, optional
        Raise `NotConverged` rather than run more than these.
    progress : bool, optional
        By default progress shows on a terminal and in a notebook. True also writes it to a log.
    report : path, optional
        A page to write about the run, refreshed as it goes.
    on_superstep : function, optional
        Called once after each new superstep, in this process, with its row of the history as a
        dict. If it raises, the run saves that superstep in `checkpoint` and ends with that error.
    """
    return Supervisor(_loop, StartingPoint.of_graph(graph, program), Options(**options)).finish()


@checks_options
def steps(graph: Graph, program: Program, **options: Unpack[RunOptions]) -> Iterator[Superstep]:
    """Like `run`, but yield each superstep. To interrupt the run, stop iterating.

    Progress is off by default, since the caller may print between supersteps.
    """
    options.setdefault("progress", False)
    return Supervisor(_loop, StartingPoint.of_graph(graph, program), Options(**options)).steps()


@checks_options
def resume(step: Superstep, program: Program, **options: Unpack[RunOptions]) -> Superstep:
    """Like `run`, but continue from a superstep: a snapshot, a fork, or one that `steps` gave.

    The program's code may have changed, if its master makes the same calls up to that superstep.
    A finished run's last snapshot is refused if the code has changed and would compute nothing.
    """
    start, checked = StartingPoint.of_step(step, program), Options(**options)
    require_continuable(step, program)
    if (saved := saved_job(step)) and saved.is_outdated(program):
        return step  # the result of another revision, whose history no master can replay
    return Supervisor(_loop, start, checked).finish()
