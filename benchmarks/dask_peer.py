"""PageRank as a plain Dask loop: merge, groupby, persist."""

import dask
import dask.dataframe as dd
from distributed import wait


def load(path, npartitions=2):
    """Edges indexed by source, so that the join needs no shuffle, and vertices with out-degrees."""
    edges = dd.read_parquet(path, split_row_groups=True).repartition(npartitions=npartitions)
    edges = edges.set_index("src", npartitions=npartitions).persist()
    ids = dd.concat([edges.index.to_series(), edges["dst"]]).drop_duplicates()
    vertices = ids.to_frame("id").set_index("id", npartitions=npartitions)
    degrees = edges.groupby("src").size().to_frame("degree")
    vertices = vertices.merge(degrees, how="left", left_index=True, right_index=True).fillna(0)
    size = len(vertices)
    vertices = vertices.assign(rank=1 / size).persist()
    wait([edges, vertices])
    return edges, vertices, size


def superstep(edges, vertices, size):
    shares = (vertices["rank"] / vertices["degree"].clip(lower=1)).to_frame("mass")
    sent = edges.merge(shares, left_index=True, right_index=True)
    mass = sent.groupby("dst")["mass"].sum().to_frame()
    dangling = vertices["rank"][vertices["degree"] == 0].sum()
    joined = vertices.merge(mass, how="left", left_index=True, right_index=True).fillna(0)
    rank = (0.15 + 0.85 * dangling) / size + 0.85 * joined["mass"]
    (vertices,) = dask.persist(joined[["degree"]].assign(rank=rank))
    wait(vertices)
    return vertices
