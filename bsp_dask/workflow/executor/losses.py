"""Finding the task that kills its worker, among those that were lost with it."""

from collections import Counter

from bsp_dask.errors import ClusterError
from bsp_dask.workflow.executor.batches import NodeCall
from bsp_dask.workflow.types import TaskPath

STRIKES = 2  # one loss can befall any task


class Suspects:
    """After a first loss, tasks report their start. Those lost twice more then run one by one."""

    def __init__(self) -> None:
        self.watching = False
        self.started: set[TaskPath] = set()
        self._strikes: Counter[TaskPath] = Counter()

    def next_round(self, tasks: list[NodeCall]) -> list[NodeCall]:
        self.started.clear()
        if not self._strikes:
            return tasks
        return [task for task in tasks if self._strikes[task[0]] >= STRIKES][:1] or tasks

    def note_loss(self, unfinished: list[NodeCall]) -> None:
        self.watching = True
        lost = [task for task in unfinished if task[0] in self.started]
        self._strikes.update(task[0] for task in lost)
        if len(lost) == 1 and self._strikes[lost[0][0]] >= STRIKES:
            path, node, *_ = lost[0]
            raise ClusterError(
                f"Task {path[-1]} of node {node!r} was running each time that a worker died. Look "
                "in the worker's log for a crash or a lack of memory, and give the task less to do."
            )
