"""Edge and vertex files in, results out."""

from bsp_dask.io.filters import Filter
from bsp_dask.io.read import read_graph
from bsp_dask.io.vertex_table import VertexTable
from bsp_dask.io.write.atomic import Written, write
from bsp_dask.io.write.target import check_output

__all__ = ["Filter", "VertexTable", "Written", "check_output", "read_graph", "write"]
