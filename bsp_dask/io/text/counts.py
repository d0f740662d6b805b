"""Whether a file has as many edges or vertices as it declares."""

import numpy as np
import pyarrow.compute as pc

from bsp_dask.errors import Error
from bsp_dask.io.source import Declared
from bsp_dask.io.text.convert import Converter
from bsp_dask.io.text.layout import TextLayout


def count_rows(block: Converter) -> np.ndarray:
    """The numbers of rows with src < dst, with src > dst, and of loops."""
    src, dst = map(block.text, block.id_names)
    up, down = (pc.sum(order(src, dst), min_count=0).as_py() for order in (pc.less, pc.greater))
    return np.array([up, down, len(src) - up - down])


def check_counts(layout: TextLayout, up: int, down: int, loops: int) -> None:
    rows, declared = up + down + loops, layout.declared
    if layout.possible_count == rows - 1:
        raise Error(
            f"{layout.file}, line {layout.skip + 1} may be an edge, or the numbers of vertices and "
            "edges. If it is an edge, say header=False (--no-header). If not, begin it with '# ', "
            "and list any vertices without edges in vertices= (--vertices)."
        )
    fitting = {None, rows}
    if not declared.exact_count:
        if up == down:  # listed twice, counted once
            fitting |= {up, up + loops, rows // 2}
        if not declared.directed:  # listed once, counted twice
            fitting |= {2 * rows, 2 * rows - loops}
    if declared.num_rows not in fitting:
        raise Error(
            f"{layout.file} declares {declared.num_rows:,} edges, but has {rows:,}, so it is cut "
            "short or was changed. Fetch or write it again. If you changed it on purpose, correct "
            "the declared number."
        )


def check_listed(declared: Declared, found: int) -> None:
    if declared.vertices and found < (declared.num_listed or 0):
        raise Error(
            f"{declared.vertices} lists {found:,} vertices, but its properties declare "
            f"{declared.num_listed:,}, so it is cut short. Fetch or write it again."
        )
