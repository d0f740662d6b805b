"""Make the sample graphs beside this file. All of their content is invented, from fixed seeds."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd

TOPICS = {
    "astronomy": "comet nebula orbit eclipse quasar meteor galaxy aurora pulsar zenith",
    "baking": "rye yeast crust scone pretzel bagel brioche oven flour starter",
    "cycling": "chain saddle pedal gravel sprint spoke tandem helmet climb brake",
    "gardening": "compost tulip hedge trowel orchard mulch fern seedling ivy pond",
    "music": "fugue cello tempo chord sonata oboe rhythm choir scale drum",
    "sailing": "keel jib harbour knot regatta mast tide anchor rudder buoy",
}
KINDS = "intro guide history faq gallery tips glossary news review forum"
NAME_PARTS = (
    "Amber Birch Copper Dune Elm Fjord Granite Heron Indigo Juniper Kestrel Larch",
    "Bay Bridge Creek Field Gate Hill Lane Mill Park Ridge",
    "Bakery Books Cycles Dairy Foundry Freight Joinery Optics Pottery Textiles",
)


def web(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Pages link mostly within their topic, and mostly to its popular pages."""
    names = [
        (f"{topic}/{subject}-{kind}", topic)
        for topic, subjects in TOPICS.items()
        for subject, kind in product(subjects.split(), KINDS.split())
    ]
    pages = pd.DataFrame(names, columns=["id", "topic"])
    pages["words"] = rng.lognormal(6.5, 0.6, len(pages)).astype("int64")
    ids, topics = pages["id"].to_numpy(), pages["topic"].to_numpy()
    appeal = 1 + rng.pareto(1.8, len(pages))
    links = []
    for page in range(len(pages)):
        odds = appeal * np.where(topics == topics[page], 1, 0.015)
        odds[page] = 0
        count = 0 if rng.random() < 0.03 else 2 + rng.poisson(6)
        for other in rng.choice(len(pages), count, replace=False, p=odds / odds.sum()):
            links.append((ids[page], ids[other], float(rng.geometric(0.5))))
    return {"links": pd.DataFrame(links, columns=["src", "dst", "weight"]), "pages": pages}


def road_network(rng: np.random.Generator, width: int = 50, height: int = 40) -> dict:
    """A bent grid with gaps. Each junction keeps a road west or south, so it is all connected."""
    ids = np.arange(width * height)
    row, column = np.divmod(ids, width)
    x, y = (2 * (line + rng.uniform(0.15, 0.85, len(ids))) for line in (column, row))
    prefers_west, both = rng.random(len(ids)) < 0.5, rng.random(len(ids)) < 0.55
    west = ids[(column > 0) & (both | prefers_west | (row == 0))]
    south = ids[(row > 0) & (both | ~prefers_west | (column == 0))]
    src, dst = np.concatenate([west - 1, south - width]), np.concatenate([west, south])
    km = np.hypot(x[src] - x[dst], y[src] - y[dst]) * rng.uniform(1.02, 1.3, len(src))
    roads = pd.DataFrame({"src": src, "dst": dst, "km": km.round(3)})
    return {
        "roads": roads.sort_values(["src", "dst"]),
        "junctions": pd.DataFrame({"id": ids, "x": x.round(3), "y": y.round(3)}),
    }


def duplicates(rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """Firms are listed up to six times. A chain of high scores joins the records of one firm."""
    firms = [" ".join(words) for words in product(*map(str.split, NAME_PARTS))]
    spellings = [str, str.upper, str.lower, "{} Ltd".format, "The {}".format, "{} & Co".format]
    numbers = iter(rng.permutation(10 * len(firms)))
    records, matches = [], []
    for firm in firms:
        ids = []
        for spell in spellings[: rng.geometric(0.5)]:
            system = rng.choice(["billing", "crm", "shop"])
            ids.append(f"{system}-{next(numbers):05d}")
            records.append((ids[-1], spell(firm), system))
        matches += [(*pair, rng.uniform(0.9, 1)) for pair in pairwise(ids)]
    for _ in range(len(firms)):
        first, second = rng.choice(len(records), 2, replace=False)
        matches.append((records[first][0], records[second][0], rng.uniform(0.5, 0.85)))
    scored = pd.DataFrame(matches, columns=["src", "dst", "score"]).round(3)
    return {
        "matches": scored.sort_values(["src", "dst"]),
        "records": pd.DataFrame(records, columns=["id", "name", "system"]).sort_values("id"),
    }


def tables() -> dict[str, pd.DataFrame]:
    made: dict[str, pd.DataFrame] = {}
    for seed, make in enumerate([web, road_network, duplicates]):
        made |= make(np.random.default_rng(seed))
    return made


if __name__ == "__main__":
    for name, table in tables().items():
        table.to_parquet(Path(__file__).parent / f"{name}.parquet", index=False, compression="zstd")
