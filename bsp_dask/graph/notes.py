"""What a graph remembers about the table that its edges came from."""

from collections.abc import Collection
from dataclasses import dataclass

from bsp_dask.errors import Error


@dataclass(frozen=True)
class EdgeNotes:
    float32_weights: bool = False  # before they became float64; filters compare them as they were
    left_out: tuple[str, ...] = ()  # columns on which merged edges disagreed

    def __str__(self) -> str:
        if not self.left_out:
            return ""
        columns = ", ".join(map(repr, self.left_out))
        return f"Left out, as merged edges disagree: {columns}. See duplicates= (--duplicates)."

    def after_assigning(self, names: Collection[str]) -> "EdgeNotes":
        """What still holds once a program has given these columns values of its own."""
        left_out = tuple(name for name in self.left_out if name not in names)
        return EdgeNotes(self.float32_weights and "weight" not in names, left_out)

    def refuse_left_out(self, name: object, error: type[Error] = Error) -> None:
        """Explain why a column is absent, if merging is the reason."""
        if name in self.left_out:
            raise error(
                f"The edge column {name!r} was left out, because edges that were merged disagree "
                f"on it. Say how to merge it, as in duplicates={{{name!r}: 'max'}} "
                f"(--duplicates {name}=max), or filter the edges before they are merged."
            )
