"""What a graph remembers about the table that its edges came from."""

from dataclasses import dataclass

import pyarrow as pa

from bsp_dask.errors import Error


@dataclass(frozen=True)
class EdgeNotes:
    weight_type: pa.DataType | None = None  # of the column that became the float64 weights
    left_out: tuple[str, ...] = ()  # columns on which merged edges disagreed

    def __str__(self) -> str:
        if not self.left_out:
            return ""
        columns = ", ".join(map(repr, self.left_out))
        return f"Left out, as merged edges disagree: {columns}. See duplicates= (--duplicates)."

    def refuse_left_out(self, name: object, error: type[Error] = Error) -> None:
        """Explain why a column is absent, if merging is the reason."""
        if name in self.left_out:
            raise error(
                f"The edge column {name!r} was left out, because edges that were merged disagree "
                f"on it. Say how to merge it, as in duplicates={{{name!r}: 'max'}} "
                f"(--duplicates {name}=max), or filter the edges before they are merged."
            )
