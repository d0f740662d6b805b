"""Entity resolution beside Splink on DuckDB, from Splink's own table of predictions."""

from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import bsp_dask as bsp
from benchmarks.harness import FOLDER, Table, at_least, at_most, in_turns, parquet
from benchmarks.jobs import same_groups

THRESHOLDS = [0.5, 0.8, 0.9, 0.95, 0.99]
CHOSEN = 0.9  # where a job has one threshold
FIELDS = ["first_name", "surname", "born", "postcode", "email"]
SOURCES = ["crm", "shop", "support"]


def people(count, seed=0):
    """Shuffled records, about two for each person. A fifth of the values are wrong or absent."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(count), random.geometric(0.5, count))[:count]
    random.shuffle(person)
    records = pd.DataFrame({"unique_id": np.arange(count), "source": random.choice(SOURCES, count)})
    # Names and postcodes are skewed, so strangers sometimes agree, and some pairs are false.
    for field, kinds in zip(FIELDS, [300, count // 100, 25_000, count // 10, 10 * count]):
        true = (kinds * random.random(count) ** 1.5).astype(np.int64)[person]
        luck = random.random(count)
        values = np.where(luck < 0.12, random.integers(kinds, size=count), true)
        records[field] = pd.Series(values, dtype="Int64").mask(luck > 0.92)
    return records


def database():
    from splink import DuckDBAPI

    db = DuckDBAPI()
    db.duckdb_con.execute("set enable_progress_bar = false")
    return db


def linker_of(records, link_type):
    """A model that Splink has trained on the records. To link, they are split by source."""
    from splink import Linker, SettingsCreator, block_on
    from splink.comparison_library import ExactMatch

    db = database()
    tables = [("people", records)] if link_type == "dedupe_only" else records.groupby("source")
    if link_type != "dedupe_only":  # each source has ids of its own, so they repeat across sources
        tables = [(name, table.assign(unique_id=range(len(table)))) for name, table in tables]
    rules = [["email"], ["surname", "born"], ["postcode", "first_name"], ["postcode", "surname"]]
    settings = SettingsCreator(
        link_type=link_type,
        probability_two_random_records_match=2 / len(records),
        comparisons=[ExactMatch(field) for field in FIELDS],
        blocking_rules_to_generate_predictions=[block_on(*rule) for rule in rules],
    )
    inputs = [db.register(table, dataset_display_name=name) for name, table in tables]
    linker = Linker(inputs, settings, log_level="ERROR")
    linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
    for rule in rules[:2]:
        linker.training.estimate_parameters_using_expectation_maximisation(block_on(*rule))
    return linker


def agree(link_type, count):
    """Assert that clusters and bridges are Splink's, and return what was compared."""
    linker = linker_of(people(count), link_type)
    predictions = linker.inference.predict(threshold_match_probability=0.01)
    clustered = partial(linker.clustering.cluster_pairwise_predictions_at_threshold, predictions)
    records = clustered(CHOSEN).as_pandas_dataframe()
    if link_type == "dedupe_only":
        columns = {"src": "unique_id_l", "dst": "unique_id_r", "id": "unique_id"}
    else:
        columns = {
            "src": ("source_dataset_l", "unique_id_l"),
            "dst": ("source_dataset_r", "unique_id_r"),
            "id": ("source_dataset", "unique_id"),
        }
    table = predictions.as_duckdbpyrelation()
    graph = bsp.Graph(table, records, weight="match_probability", **columns)

    def our_ids(frame):
        if link_type == "dedupe_only":
            return frame["unique_id"]
        return frame["source_dataset"] + ":" + frame["unique_id"].astype(str)

    ours = bsp.threshold_clusters(graph, thresholds=THRESHOLDS).compute()
    for threshold in THRESHOLDS:
        theirs = clustered(threshold).as_pandas_dataframe()
        expected = theirs["cluster_id"].set_axis(our_ids(theirs)).sort_index()
        same_groups(ours[f"component_{threshold}"], expected)

    metrics = linker.clustering.compute_graph_metrics(predictions, clustered(CHOSEN))
    ends = metrics.edges.as_pandas_dataframe().query("is_bridge").filter(like="unique_id")
    expected = ends.astype(str).replace("-__-", ":", regex=True).to_numpy()
    found = bsp.bridges(graph.filter_edges(f"weight >= {CHOSEN}")).compute()[["src", "dst"]]
    assert sorted(map(sorted, found.astype(str).to_numpy())) == sorted(map(sorted, expected))
    clusters = ", ".join(f"{number:,}" for number in ours.nunique())
    return f"{count:,}", f"{graph.num_edges:,}", clusters, f"{len(found):,}"


def predicted(count):
    """Parquet files of the records and of Splink's predictions for them, made on first use."""
    records, pairs = (FOLDER / f"splink-{count}-{name}.parquet" for name in ("records", "pairs"))
    if not pairs.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        table = people(count)
        table.to_parquet(records, index=False)
        found = linker_of(table, "dedupe_only").inference.predict(threshold_match_probability=0.01)
        found.as_duckdbpyrelation().to_parquet(str(pairs.with_suffix(".tmp")))
        pairs.with_suffix(".tmp").rename(pairs)
    return str(records), str(pairs)


def read(records, pairs, **options):
    ids = dd.read_parquet(records, columns=["unique_id"])
    columns = {"src": "unique_id_l", "dst": "unique_id_r", "id": "unique_id"}
    return bsp.read_graph(pairs, vertices=ids, **columns, **options)


def our_clusters(records, pairs):
    graph = read(records, pairs, filters=f"match_probability >= {CHOSEN}")
    return bsp.connected_components(graph).compute()["component"]


def splink_clusters(records, pairs):
    """Splink's fastest way: no linker, and only the rows and columns that clustering needs."""
    from splink.clustering import cluster_pairwise_predictions_at_threshold

    db = database()
    nodes = db.duckdb_con.read_parquet(records).select("unique_id")
    edges = db.duckdb_con.read_parquet(pairs).filter(f"match_probability >= {CHOSEN}")
    edges = edges.select("unique_id_l, unique_id_r")
    clusters = cluster_pairwise_predictions_at_threshold(nodes, edges, db, "unique_id")
    return clusters.as_duckdbpyrelation().df().set_index("unique_id")["cluster_id"]


def five_against_one(repeats, files):
    columns = "graph", "timed", "five (s)", "the lowest alone (s)", "ratio", "target"
    table = Table("Five thresholds against one, on threads", *columns)

    def row(name, what, graph, thresholds):
        def clusters(chosen):
            return lambda: bsp.threshold_clusters(graph(), thresholds=chosen).compute()

        clusters(thresholds)()  # warms up
        (five, one), _ = in_turns(repeats, clusters(thresholds), clusters(thresholds[:1]))
        table.row(name, what, f"{five:.2f}", f"{one:.2f}", *at_most(five / one, 2))

    rmat = parquet("rmat-20-weighted")
    weights = pd.read_parquet(rmat, columns=["weight"])["weight"]
    for name, load, thresholds in [
        ("predictions", partial(read, *files, weight="match_probability"), THRESHOLDS),
        ("rmat-20", partial(bsp.read_graph, rmat), [*weights.quantile([0.1, 0.3, 0.5, 0.7, 0.9])]),
    ]:
        row(name, "from Parquet", load, thresholds)
        loaded = partial(lambda graph: graph, load())
        row(name, "compute alone", loaded, thresholds)
        with dask.config.set({"bsp.serial": False}):
            row(name, "compute alone, `bsp.serial` off", loaded, thresholds)


def beside_splink(repeats, records=10_000_000, compared=100_000):
    columns = "job", "records", "pairs", f"clusters at {THRESHOLDS}", f"bridges at {CHOSEN}"
    table = Table("The same clusters and bridges as Splink", *columns)
    for link_type in ("dedupe_only", "link_and_dedupe"):
        table.row(link_type, *agree(link_type, compared))

    files = predicted(records)
    own, peer = partial(our_clusters, *files), partial(splink_clusters, *files)
    same_groups(own(), peer().sort_index())  # which also warms both sides
    (ours, theirs), _ = in_turns(repeats, own, peer)
    columns = "records", "ours (s)", "Splink (s)", "times faster", "target"
    table = Table("Beside Splink on DuckDB, on threads, from Parquet to clusters", *columns)
    table.row(f"{records:,}", f"{ours:.2f}", f"{theirs:.2f}", *at_least(theirs / ours, 3))
    five_against_one(repeats, files)
