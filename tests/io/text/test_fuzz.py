"""The parsing that we wrote, without the cost of building a graph for each example."""

import csv
import io
import operator
from contextlib import suppress
from decimal import Decimal
from tempfile import mkdtemp

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsp_dask.errors import Error
from bsp_dask.io.files import find
from bsp_dask.io.filters import parse
from bsp_dask.io.guess import Guess, WrongGuess
from bsp_dask.io.selection import EdgeRequest
from bsp_dask.io.text.options import TextOptions
from bsp_dask.io.text.source import TextSource
from tests.io.graphs import save

TOPS = [
    *("", "src,dst\n", "src;dst;weight\n", "from to weight\n", "# src dst\n", "1 2\n", "1\t2\n"),
    *("p sp 3 1\n", "% sym positive\n", "%%MatrixMarket matrix coordinate real general\n3 3 1\n"),
]
BITS = [*'\n\n\r\t ,,;|"#%-.0123ac\x00\x0c\x85\xa0\ufeffé²', "src", "dst", "1,5", "9" * 20, "1,2\n"]


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


def parsed(path, request, options):
    source, guess = TextSource(find(path), request, options), Guess()
    while True:
        try:
            return pa.concat_tables(piece() for piece in source.pieces(1, guess))
        except WrongGuess as wrong:
            (guess,) = wrong.args


# The top of a sound file, with the form of its rows.
SOUND = [
    *(("", "{} {}\n"), ("", "{}\t{}\r\n"), ("src,dst\n", "{},{}\n"), ("# src dst\n", " {}  {}\n")),
    *(("dst;src;weight\n", '"{1}";{0};1,5\n'), ("from to weight\n", "{} {} 2\n\n")),
    *(("p sp 99 1\n", "a {} {} 7\nc note\n"), ("% sym positive\n", "{} {} 1\n")),
]


def pairs(table):
    return [(str(row["src"]), str(row["dst"])) for row in table.to_pylist()]


@settings(max_examples=100)
@given(
    sound=st.sampled_from(SOUND),
    rows=st.lists(st.tuples(*[st.integers(2, 99).map(str)] * 2), min_size=3, max_size=5),
    bits=st.lists(st.sampled_from(BITS), max_size=8),
)
def test_any_text_gives_edges_or_an_error(tmp_path, sound, rows, bits):
    text = sound[0] + "".join(sound[1].format(*row) for row in rows)
    assert pairs(parsed(save(tmp_path, text), EdgeRequest(), TextOptions())) == rows
    with pytest.raises(Error):
        parsed(save(tmp_path, text + "7\n"), EdgeRequest(), TextOptions())

    # Junk below sound rows may be refused. If it is not, no row or line is lost.
    junk = "".join(bits)
    with suppress(Error):
        found = pairs(parsed(save(tmp_path, text + junk), EdgeRequest(), TextOptions()))
        assert found[: len(rows)] == rows
        if '"' not in junk and not text.startswith("p sp"):
            lines = junk.replace("\r", "\n").split("\n")
            assert len(found) >= len(rows) + sum(any(map(str.isalnum, line)) for line in lines)


@settings(max_examples=600)
@given(
    top=st.sampled_from(TOPS),
    bits=st.lists(st.sampled_from(BITS), max_size=20),
    ends=st.sampled_from([(None, None), (0, 1), ("a", "c")]),
    filters=st.sampled_from([None, None, "1>0", "0==a"]),
    header=st.sampled_from([None, True, False]),
    separator=st.sampled_from([None, None, None, ",", " ", "a", "\\", "]"]),
    decimal=st.sampled_from([None, ","]),
)
def test_junk_under_any_options_never_crashes(
    tmp_path, top, bits, ends, filters, header, separator, decimal
):
    request = EdgeRequest(*ends, columns="all", filter=parse(filters))
    with suppress(Error):
        options = TextOptions(header, separator, decimal)
        table = parsed(save(tmp_path, top + "".join(bits)), request, options)
        assert table["src"].type == table["dst"].type
        assert table["src"].null_count == table["dst"].null_count == 0


names = st.text('ab07 ,;|\t\n"#é', min_size=1, max_size=5).filter(lambda s: s == s.strip())


@settings(max_examples=200)
@given(
    rows=st.lists(st.tuples(names, names), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path, rows, delimiter, quoting, end):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=end)
    writer.writerows([("src", "dst"), *rows])
    table = parsed(save(tmp_path, out.getvalue()), EdgeRequest(), TextOptions())
    assert pairs(table) == rows


def by_pandas(frame, folder, separator):
    frame.to_csv(f"{folder}/e.csv", sep=separator)


def by_dask(frame, folder, separator):
    dd.from_pandas(frame, npartitions=2, sort=False).to_csv(f"{folder}/*.csv", sep=separator)


def by_polars(frame, folder, separator):
    pl.from_pandas(frame.reset_index()).write_csv(f"{folder}/e.csv", separator=separator)


def by_duckdb(frame, folder, separator):
    duckdb.from_df(frame.reset_index()).write_csv(f"{folder}/e.csv", sep=separator)


IDS = {
    "int8": st.integers(-128, 127),
    "Int64": st.integers(-(2**63), 2**63 - 1),
    "uint64": st.integers(0, 2**64 - 1),
    "str": names.map("v{}".format) | st.sampled_from(["007", "1e3", "1.50"]),
    "category": st.sampled_from(["Zoë", "a b", "x,y", "true"]),
}
WEIGHTS = {
    "float64": st.floats(allow_nan=False, allow_infinity=False),
    "float32": st.integers(-999, 999).map(lambda n: n / 4),
    "int64": st.integers(-(2**53), 2**53),
}
OTHERS = [st.booleans(), st.none() | st.floats(0, 1), st.dates().map(str), names]
ENDS = [("src", "dst"), ("Source", "Target"), ("from_node", "to_node"), ("origin", "destination")]


@pytest.mark.parametrize("write", [by_pandas, by_dask, by_polars, by_duckdb])
@settings(max_examples=25)
@given(data=st.data(), separator=st.sampled_from(",;\t|"), ends=st.sampled_from(ENDS))
def test_what_table_libraries_write_is_read_back(tmp_path, write, data, separator, ends):
    def one_of(choices):
        return data.draw(st.sampled_from(list(choices)))

    ids, weights, (src, dst) = one_of(IDS), one_of(WEIGHTS), ends
    row = st.tuples(IDS[ids], IDS[ids], WEIGHTS[weights], one_of(OTHERS))
    rows = data.draw(st.lists(row, min_size=1, max_size=6))
    frame = pd.DataFrame(rows, columns=[src, dst, "weight", "note"], dtype=object).infer_objects()
    frame = frame.astype({src: ids, dst: ids, "weight": weights})
    frame = frame[data.draw(st.permutations(list(frame)))]
    if index := one_of([None, src, dst, "weight", *([[dst, src]] if write != by_dask else [])]):
        frame = frame.set_index(index)
    write(frame, folder := mkdtemp(dir=tmp_path), separator)

    # Among semicolons, 1.125 is in doubt.
    table = parsed(folder, EdgeRequest(), TextOptions(decimal="." if separator == ";" else None))
    found = [(str(row["src"]), str(row["dst"]), row["weight"]) for row in table.to_pylist()]
    assert found == [(str(a), str(b), weight) for a, b, weight, _ in rows]


OPERATORS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"=": operator.eq, "==": operator.eq, "!=": operator.ne},
    **{" in ": operator.eq, " not in ": operator.ne},
}


@settings(max_examples=300)
@given(
    column=st.sampled_from(["a", "a b", "'a<b'", "in"]),
    symbol=st.sampled_from(list(OPERATORS)),
    number=st.sampled_from(["1", "-1", "+2", "1.", ".5", "1e0", "01", "1e999", "-inf"]),
    space=st.sampled_from(["", " ", "  "]),
    extra=st.sampled_from([" 2", ")", "'", "<3", ",", " and a>0", "&a"]),
    bits=st.lists(st.sampled_from([*"a1.<>=!(),'\" ", " in ", " not in ", "1e999"]), max_size=8),
)
def test_any_filter_gives_conditions_or_an_error(column, symbol, number, space, extra, bits):
    value = f"({space}{number}{space})" if "in" in symbol else number
    text = space.join(["", column, symbol, value, ""])
    (condition,) = parse(text).conditions
    assert condition.column == column.strip("'")
    expected = [OPERATORS[symbol](n, Decimal(number)) for n in (-1, 0, 1, 2)]
    for kind in (pa.int8(), pa.float32()):
        assert condition.test(pa.array([-1, 0, 1, 2], kind)).to_pylist() == expected
    with pytest.raises(Error, match="Cannot understand"):
        parse(text + extra)

    with suppress(Error):
        (condition,) = parse("a" + "".join(bits)).conditions
        for kind in (pa.int8(), pa.float32(), pa.string(), pa.timestamp("s")):
            assert condition.test(pa.array([1]).cast(kind)).type == pa.bool_()
