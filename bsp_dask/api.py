"""The names that `bsp_dask` exports. `import x as x` tells type checkers that x is exported."""

from bsp_dask import arrays as arrays
from bsp_dask import report as report
from bsp_dask import testing as testing
from bsp_dask.algorithms import *  # noqa: F403
from bsp_dask.errors import *  # noqa: F403
from bsp_dask.graph import *  # noqa: F403
from bsp_dask.io import VertexTable as VertexTable
from bsp_dask.io import check_output as check_output
from bsp_dask.io import read_graph as read_graph
from bsp_dask.io import write as write
from bsp_dask.pregel import *  # noqa: F403
