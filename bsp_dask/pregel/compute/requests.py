"""Changes to the graph that a program asks for, as tables of ids for the barrier to carry out."""

from collections.abc import Mapping
from typing import Any

from bsp_dask.kernels.columns import to_table
from bsp_dask.pregel.compute.context import ComputeContext, undeclared
from bsp_dask.pregel.model.types import Field
from bsp_dask.pregel.model.values import as_ids, coerce, copied, initial, is_scalar


def request(
    work: ComputeContext, kind: str, ends: Mapping[str, Any], given: Mapping[str, Any], size: int
) -> None:
    """`ends` are `id`, or `src` and `dst`. If each is one id, all `size` vertices ask for it."""
    work.refuse_if_local("change the graph")
    id_type = work.vertices.ids.type
    fields = {"add_vertices": work.plan.columns, "add_edges": work.plan.edge_columns}.get(kind, {})
    for name in given.keys() - fields.keys():
        if kind == "add_edges":
            work.refuse_edge_column(name)
        raise undeclared(name, fields)

    arrays = (values for values in (*ends.values(), *given.values()) if not is_scalar(values))
    length = next(map(len, arrays), size)
    columns = {name: as_ids(ids, id_type, length, kind) for name, ids in ends.items()}
    for name, field in fields.items():
        field = field.with_ids(id_type)
        if name in given:
            columns[name] = coerce(given[name], field, length, f"Column {name!r}")
        else:
            columns[name] = initial(Field(field.type, True, field.initial), length)
    if length:
        work.requests[kind].append(to_table({name: copied(c) for name, c in columns.items()}))
