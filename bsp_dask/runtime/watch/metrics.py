"""The measures of progress that a master records with `totals.record`."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    values: list[float]
    per: str  # what each value stands for, such as an iteration or a level
    target: float | None

    def __str__(self) -> str:
        return f"{self.name} {spell(self.values[-1])}"


def spell(value: float) -> str:
    """A count with every digit, and anything else with four."""
    return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.4g}"


def extend(metrics: dict[str, Metric], recorded: Iterable[Metric]) -> dict[str, float]:
    """Append the recorded values to `metrics`, and return the latest under each recorded name."""
    latest = {}
    for new in recorded:
        values = metrics[new.name].values if new.name in metrics else []
        values += new.values
        metrics[new.name] = Metric(new.name, values, new.per, new.target)
        latest[new.name] = values[-1]
    return latest
