"""PageRank as a plain Dask loop: merge, groupby, persist."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import wait


def load(path, npartitions, indexed):
    """Edges, and vertices with out-degrees. Edges `indexed` by source need no shuffle to join."""
    table = pd.read_parquet(path)
    ids = pd.Index(np.union1d(table["src"].unique(), table["dst"].unique()), name="id")
    degree, size = table["src"].value_counts().reindex(ids, fill_value=0), len(ids)
    vertices = dd.from_pandas(pd.DataFrame({"degree": degree, "rank": 1 / size}), npartitions)
    edges = dd.read_parquet(path).repartition(npartitions=npartitions)
    if indexed:
        edges = edges.set_index("src", divisions=vertices.divisions)
    edges, vertices = edges.persist(), vertices.persist()
    wait([edges, vertices])
    return edges, vertices, size


def superstep(edges, vertices, size):
    shares = (vertices["rank"] / vertices["degree"].clip(lower=1)).to_frame("mass")
    by = {"left_on": "src"} if "src" in edges.columns else {"left_index": True}
    sent = edges.merge(shares, right_index=True, **by)
    mass = sent.groupby("dst")["mass"].sum().to_frame()
    dangling = vertices["rank"][vertices["degree"] == 0].sum()
    joined = vertices.merge(mass, how="left", left_index=True, right_index=True).fillna(0)
    rank = (0.15 + 0.85 * dangling) / size + 0.85 * joined["mass"]
    (vertices,) = dask.persist(joined[["degree"]].assign(rank=rank))
    wait(vertices)
    return vertices
