"""What a graph remembers about the table that its edges came from."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from bsp_dask.errors import Error


@dataclass(frozen=True)
class EdgeNotes:
    float32_weights: bool = False  # before they became float64; filters compare them as they were
    left_out: tuple[str, ...] = ()  # columns on which merged edges disagreed
    unstorable: tuple[str, ...] = ()  # columns, of the vertices too, that have no one type
    weight_name: str = "weight"  # in the input

    def __str__(self) -> str:
        reasons = {
            "as merged edges disagree: {}. See duplicates= (--duplicates).": self.left_out,
            "as they have a repeated name or values of several types: {}.": self.unstorable,
        }
        listed = {reason: ", ".join(map(repr, names)) for reason, names in reasons.items() if names}
        return " ".join(f"Left out, {reason.format(names)}" for reason, names in listed.items())

    def after_assigning(self, names: Collection[str]) -> "EdgeNotes":
        """What still holds once a program has given these columns values of its own."""
        left_out = tuple(name for name in self.left_out if name not in names)
        float32_weights = self.float32_weights and "weight" not in names
        return replace(self, float32_weights=float32_weights, left_out=left_out)

    def refuse_left_out(self, name: object, error: type[Error] = Error) -> None:
        """Explain why a column is absent, if the input had it."""
        if name in self.unstorable:
            raise error(
                f"The column {name!r} was left out, because its name is repeated or its values "
                "have several types. Rename or convert it, and load the graph again."
            )
        if name in self.left_out:
            raise error(
                f"The edge column {name!r} was left out, because edges that were merged disagree "
                f"on it. Say how to merge it, as in duplicates={{{name!r}: 'max'}} "
                f"(--duplicates {name}=max), or filter the edges before they are merged."
            )
