import duckdb
import pandas as pd


def test_a_result_of_typed_ids_joins_back(cli):
    pd.DataFrame({"u": [1, 2], "film": [2, 3]}).to_parquet("ratings.parquet")
    flags = "ratings.parquet --src u --dst film --types user film"
    cli(f"run connected-components {flags} -o parts.parquet")
    cli(f"run core-number {flags} -o cores.parquet")
    joined = duckdb.sql(
        "select film, component, core from 'ratings.parquet' join 'parts.parquet' "
        "on type = 'user' and local_id = u join 'cores.parquet' using (type, local_id) order by 1"
    )
    assert joined.fetchall() == [(2, "film:2", 1), (3, "film:3", 1)]


def test_a_flag_given_twice_is_a_pair_of_columns(cli):
    pd.DataFrame({"a": "crm", "i": [2, 3], "b": "web", "j": 2}).to_csv("links.csv", index=False)
    pd.DataFrame({"set": ["crm", "web"], "n": 2}).to_csv("records.csv", index=False)
    flags = "--src a --src i --dst b --dst j --vertices records.csv --id set --id n --missing drop"
    assert "2 vertices with string ids, 1 directed edge," in cli(f"info links.csv {flags}").stdout


def test_duplicates_takes_a_rule_for_each_column(cli):
    pd.DataFrame({"src": [1, 2], "dst": [2, 1], "score": [0.9, 0.2]}).to_csv("m.csv", index=False)
    assert "disagree: 'score'" in cli("info m.csv --undirected --column score").stdout
    merged = cli("info m.csv --undirected --duplicates sum --duplicates score=max").stdout
    assert "disagree" not in merged


def test_several_inputs_are_one_table_and_none_is_overwritten(cli, refused):
    pd.DataFrame({"src": [2], "dst": [3]}).to_csv("more.csv", index=False)
    assert "3 vertices" in cli("info pair.csv more.csv").stdout
    assert "this job reads" in refused("run degrees pair.csv more.csv -o more.csv --overwrite")
