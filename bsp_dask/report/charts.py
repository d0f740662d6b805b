"""The geometry of charts. Positions are in percent of the plot, from its top left corner."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bsp_dask.report.formatting import number, wants_log

# Supersteps are grouped into at most this many bins, so the page does not grow with the run.
BINS = 200
DOTS = 12  # a line of at most this many points marks each

Ticks = list[tuple[float, str]]
Formatter = Callable[[float], str]


@dataclass(frozen=True)
class Chart:
    shapes: list[tuple[str, str]]  # CSS classes, and an SVG path
    x_ticks: Ticks
    y_ticks: Ticks
    note: str = ""


def line(values: pd.Series, format: Formatter = number, target: float = math.nan) -> Chart:
    """Values in order, and a level line at `target`. Bins keep their extremes; NaN leaves a gap."""
    index, values = values.index, pd.Series([*values, target], dtype=float)
    if 0 < target < values.iloc[0]:  # an error of exactly 0 must not cost the log scale
        values = values.mask(values == 0, values[values > 0].min())
    logarithmic = wants_log(values)
    heights = np.log10(values).round(6) if logarithmic else values
    if logarithmic:
        ticks = _round_ticks(math.floor(heights.min()), math.ceil(heights.max()), whole=True)
    else:
        whole = bool((values.dropna() % 1 == 0).all())
        ticks = _round_ticks(min(0, heights.min()), max(0, heights.max()), whole)
    labels = [_power_of_ten(tick, format) if logarithmic else format(tick) for tick in ticks]
    tops = _to_y(heights.to_numpy(), ticks)
    shapes = [] if math.isnan(target) else [("mark target", f"M0 {tops[-1]:.1f}h100")]
    shapes.append(("line", _svg_line(tops[:-1])))
    if len(index) <= DOTS:
        points = ((100 * (at + 0.5) / len(index), top) for at, top in enumerate(tops[:-1]))
        dots = (f"M{x:.2f} {y:.1f}h0" for x, y in points if not math.isnan(y))
        shapes.append(("line dots", "".join(dots)))
    note = "log scale" if logarithmic else ""
    y_ticks = [*zip(_to_y(ticks, ticks), labels)]
    return Chart(shapes, _x_ticks(index), y_ticks, note)


def bars(table: pd.DataFrame, format: Formatter = number, over: pd.Series | None = None) -> Chart:
    """A bar for each row, stacked from its columns, and a line `over` them.

    Rows that share a bin are averaged. The line's rare peaks are cut off, to leave the bars room.
    """
    whole = all(dtype.kind == "i" for dtype in table.dtypes)
    bins = _bins(len(table))
    tops = table.groupby(bins).mean().cumsum(axis=1)
    highest, note = tops.to_numpy().max(), ""
    if over is not None:
        peak, over = over.max(), over.groupby(bins).mean()
        usual = over.quantile(0.9, interpolation="lower")
        highest = max(highest, over.max())
        highest = 2 * usual if len(over) > 5 and 0 < 4 * usual < highest else highest
    ticks = _round_ticks(0, highest, whole)
    if over is not None and peak > ticks[-1]:
        note = f"the slowest took {format(peak)}"

    width = 100 / len(tops)
    fill = width * (0.8 if len(tops) < BINS else 1)
    lefts = (np.arange(len(tops)) + 0.5) * width - fill / 2
    shapes, floor = [], np.full(len(tops), 100.0)
    for name, column in tops.items():
        roof = np.maximum(_to_y(column.to_numpy(), ticks), 0)
        boxes = (
            f"M{x:.2f} {a:.1f}V{b:.1f}h{fill:.2f}V{a:.1f}z" for x, a, b in zip(lefts, floor, roof)
        )
        shapes.append((f"bar {name}", "".join(boxes)))
        floor = roof
    if over is not None:
        shapes.append(("line measured", _svg_line(np.maximum(_to_y(over.to_numpy(), ticks), 0))))
    y_ticks = [*zip(_to_y(ticks, ticks), map(format, ticks))]
    return Chart(shapes, _x_ticks(table.index), y_ticks, note)


def marks(supersteps: Iterable[int], index: pd.Index) -> list[float]:
    """The x positions of some supersteps, in a chart of those in `index`."""
    found = {min(max(superstep - index[0], 0), len(index) - 1) for superstep in supersteps}
    return sorted({round(BINS * (at + 0.5) / len(index)) * 100 / BINS for at in found})


def _power_of_ten(exponent: float, format: Formatter) -> str:
    """A round tick may lie beyond the range of a float."""
    text = f"1e{exponent:+.0f}"
    return format(float(text)) if abs(exponent) <= 300 else text


def _svg_line(heights: np.ndarray) -> str:
    bins = _bins(len(heights))
    commands, pen = [], "M"
    for group in np.split(np.arange(len(heights)), np.flatnonzero(np.diff(bins)) + 1):
        known = group[~np.isnan(heights[group])]
        if not len(known):
            pen = "M"
            continue
        for at in sorted({known[heights[known].argmin()], known[heights[known].argmax()]}):
            # "h0" makes a point with no neighbour a dot.
            point = f"{100 * (at + 0.5) / len(heights):.2f} {heights[at]:.1f}"
            commands.append(f"M{point}h0" if pen == "M" else f"L{point}")
            pen = "L"
    return "".join(commands)


def _bins(count: int) -> np.ndarray:
    return np.arange(count) * min(count, BINS) // count


def _to_y(values: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    return 100 * (ticks[-1] - values) / (ticks[-1] - ticks[0])


def _x_ticks(index: Sequence[object]) -> Ticks:
    """A few labels: round numbers, or evenly spaced names."""
    step = int(_round_ticks(0, len(index), whole=True, most=6)[1])
    first = -index[0] % step if isinstance(index[0], int | np.integer) else 0
    return [
        (100 * (at + 0.5) / len(index), str(index[at])) for at in range(first, len(index), step)
    ]


def _round_ticks(low: float, high: float, whole: bool, most: int = 4) -> np.ndarray:
    """Round values that enclose a range, in about `most` steps."""
    high = high if high - low > 1e-300 else low + 1
    least = max((high - low) / most, whole)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return step * np.arange(math.floor(low / step), math.ceil(high / step) + 1)
