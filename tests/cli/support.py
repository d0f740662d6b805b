from pathlib import Path

import pandas as pd

DATA = Path(__file__).parents[2] / "data"


def column(path, name):
    return pd.read_parquet(path).set_index("id")[name].to_dict()


def rows(text):
    return [line.split() for line in text.splitlines()]
