"""Looking at what was read."""

from bsp_dask.io import read_graph


def edges(graph):
    """The edges as sorted tuples: src, dst, and the weight if there is one."""
    frame = graph.edges.compute()
    columns = [name for name in ("src", "dst", "weight") if name in frame]
    return sorted(zip(*(frame[name].tolist() for name in columns)))


def ids(graph):
    return sorted(graph.vertices.compute().index.tolist())


def save(folder, content, name="edges.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, name="edges.csv", **options):
    return read_graph(save(folder, content, name), **options)
