"""Messages that were sent to ids. Only the receiving partition can look up their rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from bsp_dask.graph.derive.mutation import unknown_vertex
from bsp_dask.kernels.columns import take_all
from bsp_dask.kernels.ids import find
from bsp_dask.pregel.compute.inbox import Packet, by_packet
from bsp_dask.pregel.state import PartitionState, State, shuffle_mail
from bsp_dask.runtime import barrier, each, gather


def address_by_row(state: State) -> tuple[State, bool]:
    """Replace ids by rows. Also returns whether any id is left, for a vertex to be created."""
    partitions = each("address", _address, state.partitions, state.mail)
    (partitions,), ids_left = barrier(partitions, totals=partitions.view(_has_ids_left))
    return replace(state, partitions=partitions, mail=shuffle_mail(state.graph, partitions)), any(
        ids_left
    )


def has_mail(state: State) -> bool:
    # A task for each partition, since all of a worker's mail may be too much input for one task.
    return any(gather(each("count-mail", _count_messages, state.mail)))


def _address(partition: PartitionState, packets: list[Packet]) -> PartitionState:
    """The partition with its incoming messages as its outbox, addressed to itself."""
    missing, own = partition.plan.open().program.missing, partition.vertices.ids
    by_id = [packet for packet in packets if packet.by_id]
    found = iter(by_packet(find(own, pa.chunked_array([p.to for p in by_id], own.type)), by_id))
    addressed = [_to_rows(p, next(found), missing) if p.by_id else p for p in packets]
    return replace(partition, outbox={partition.vertices.partition: addressed})


def _to_rows(packet: Packet, rows: np.ndarray, missing: str) -> Packet:
    known = np.flatnonzero(rows >= 0)
    if len(known) < len(rows) and missing == "raise":
        raise unknown_vertex("A message", packet.to[int(rows.argmin())].as_py())
    if len(known) < len(rows) and missing == "create":
        return packet
    senders = None if packet.senders is None else packet.senders[known]
    return Packet(rows[known].astype(np.uint32), take_all(packet.values, known), senders)


def _has_ids_left(partition: PartitionState) -> bool:
    return any(packet.by_id for packet in partition.outbox[partition.vertices.partition])


def _count_messages(packets: list[Packet]) -> int:
    return sum(len(packet.to) for packet in packets)
