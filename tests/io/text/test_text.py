import bz2
import gzip
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import read_graph
from bsp_dask.io.text import source as text
from tests.io.graphs import edges, ids, read, save

CLEAN = "src,dst,weight\nZoë,007,1.5\n007,7,2.0\n7,NA,0.25\nNA,Zoë,3.0\n"
EDGES = [("007", "7", 2.0), ("7", "NA", 0.25), ("NA", "Zoë", 3.0), ("Zoë", "007", 1.5)]
ROWS = CLEAN.partition("\n")[2]

SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r").rstrip(),
    "names in other cases": " Source , TARGET ,Weight\n" + ROWS,
    "decimal comma": "from;to;weight\n" + ROWS.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", " \t ").replace("\n", " \n  "),
    "title and blank rows": "Links in March,,\n\n" + CLEAN.replace("1.5\n", "1.5\n,,\n  \n,\n"),
    "details above": "Exported,today,by me\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("0\n", "0,,\n"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "quotes after spaces": '"' + CLEAN.replace(",", '", "').replace("\n", '" \n"')[:-1],
    "header in a comment": "# made today\n# src dst weight\n" + ROWS.replace(",", " "),
    "header behind a mark": "#" + CLEAN,
    "row numbers": "#,src,dst,weight\n" + "".join(f"1,{row}\n" for row in ROWS.split()),
    "reversed": "".join(",".join(row.split(",")[::-1]) + "\n" for row in CLEAN.split()),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, form):
    assert edges(read(tmp_path, SAME[form])) == EDGES


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("# a comment\n  1    2\n 10   20\n", [(1, 2), (10, 20)]),
        ("#no space\n#more words\n1 2\n", [(1, 2)]),
        ("1\t2\n3 4\n", [(1, 2), (3, 4)]),
        ("1,2,\n3,4,\n", [(1, 2), (3, 4)]),
        ("a,b\n1,2\n", [(1, 2)]),
        ("My graph\n\na,b\n1,2\n", [(1, 2)]),
        ("# target source\n1 2\n", [(2, 1)]),
        ("to,x\n1,2\n", [(2, 1)]),
        ("# Columns: target_id source_id\n# ---\n1 2\n", [(2, 1)]),
        ("# to_city,from_city\n1 2\n", [(2, 1)]),
        ("0 1\n1 2\n", [(0, 1), (1, 2)]),
        ("Flights from Bern to Rome\nsrc,dst\n1,2\n", [(1, 2)]),
        ("| src | dst |\n|-----|:----|\n| a | b |\n", [("a", "b")]),
        ("~id,~from,~to,weight:Double\n9,1,2,0.5\n", [(1, 2, 0.5)]),
        ('src,dst\n"Doe, J.",#py\n#py,"say ""hi"""\n', [("#py", 'say "hi"'), ("Doe, J.", "#py")]),
        ('src,dst\n5" disk,"two\r\nlines"\n', [('5" disk', "two\nlines")]),
        ('src\tdst\n"Weird Al" Y\t"Heroes"\n', [('"Weird Al" Y', '"Heroes"')]),
        ('src dst\n"New  York"   Paris\n', [("New  York", "Paris")]),
        ("src,dst\n1,2\n2,03\n", [("1", "2"), ("2", "03")]),
        ("src,dst\n1,0x10\n", [("1", "0x10")]),
        ("src,dst\n0,-0\n", [("0", "-0")]),
        ("src,dst\n1,1.0\n1,1.5\n", [("1", "1.0"), ("1", "1.5")]),
        ("src,dst\n1,2.0\n2.0,3.0\n", [(1, 2), (2, 3)]),
        (f"{1:.18e} {2500:.18e}\n", [(1, 2500)]),
        ("src,dst\nNAN,null\n", [("NAN", "null")]),
        (f"src,dst\n{2**53 + 1},{-(2**63)}\n", [(2**53 + 1, -(2**63))]),
        (f"src,dst\n{2**64 - 1},1\n", [(2**64 - 1, 1)]),
        (f"src,dst\n{2**64 - 1},-1\n", [(str(2**64 - 1), "-1")]),
        ("src,dst,km\n1,2,5\n", [(1, 2)]),
        ("src;dst;weight\n1;2;1.234\n2;3;0.5\n", [(1, 2, 1.234), (2, 3, 0.5)]),
        ("src;dst;weight\n1;2;1,234\n2;3;0,5\n", [(1, 2, 1.234), (2, 3, 0.5)]),
    ],
)
def test_ids_and_weights_are_read_as_written(tmp_path, content, expected):
    graph = read(tmp_path, content)
    assert edges(graph) == expected
    assert ("Ids are strings" in graph.description) == isinstance(expected[0][0], str)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8.*--encoding", {"encoding": "cp1252"}, EDGES),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8.*--encoding", {"encoding": "utf-16"}, EDGES),
        ("a,b\nb,c\n", "--header or --no-header", {"header": True}, [("b", "c")]),
        ("a,b\nb,c\n", "--header or --no-header", {"header": False}, [("a", "b"), ("b", "c")]),
        ("#a,#b\n#b,c\n", "--no-header", {"header": False}, [("#a", "#b"), ("#b", "c")]),
        ("a,b\nfrom,to\n", "line 2.*--no-header", {"header": False}, [("a", "b"), ("from", "to")]),
        ("#a,1\n5,6\n", "--no-header", {"header": False}, [("#a", "1"), ("5", "6")]),
        (
            "from,to\n-,-\n1,2\n1,2\n",
            "line 2.*--header",
            {"header": True},
            [("-", "-"), ("1", "2"), ("1", "2")],
        ),
        (
            "4 3\n1 2\n2 3\n1 3\n",
            "line 1 may be an edge, or the numbers",
            {"header": False},
            [(1, 2), (1, 3), (2, 3), (4, 3)],
        ),
        ("By,me\nfrom,to\na,b\n", "line 2.*--header", {"header": True}, [("a", "b")]),
        (
            "7 0 1 0.5\n",
            r"--src and --dst(?s:.*)0  1  2  3\n  7  0",
            {"src": "1", "dst": 2},
            [(0, 1)],
        ),
        ("1 2 0.5\n", "--src", {"src": 0, "dst": 1, "weight": "2"}, [(1, 2, 0.5)]),
        ("src,dst,from,to\n1,2,3,4\n", "--src", {"src": "FROM", "dst": "to"}, [(3, 4)]),
        ("1,5;2\n", "--separator", {"separator": ";"}, [("1,5", "2")]),
        ("1 2 0,5\n", "--separator", {"separator": "space", "src": 0, "dst": 1}, [(1, 2)]),
        ("src;dst;weight\n1;2;1.234\n", "line 2.*--decimal", {"decimal": ","}, [(1, 2, 1234)]),
        ("src\tdst\tweight\n1\t2\t1,234\n", "line 2.*--decimal", {"decimal": ","}, [(1, 2, 1.234)]),
        ('src,dst,weight\n1,2,"1,234.5"\n', "--decimal", {"decimal": "."}, [(1, 2, 1234.5)]),
        ("src,dst,weight\n1,2,n/a\n", "line 2 has 'n/a'", {"weight": False}, [(1, 2)]),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(tmp_path, content, message, options, expected):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)
    assert edges(read(tmp_path, content, **options)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("src,dst\n1,2\n3\n4,5\n", "edges.csv, line 3 has one field"),
        ("src,dst\n1,2\n,3\n", "line 3 has no src"),
        ('# top\r\nsrc,dst\r\n\r\n"a\r\nb",c\r\n,\r\nd,\r\n', "line 7 has no dst"),
        ("src,dst,weight\n1,2,\n", "line 2 has no weight"),
        ("src,dst,weight\n1,2,1,5\n", "line 2 has 4 fields"),
        ("src,dst,weight\na,b,3\nTotal,,3\n", "line 3 has no dst"),
        ("src,dst\n1,2\nTotal,3\n", "line 3 has 'Total' in column 'src', among integer ids"),
        ("src,dst\n1,2\n#2,3\n", "line 3 has '#2' in column 'src', among integer ids"),
        ("src,dst\n1,2\n3,NA\n", "line 3 has 'NA' in column 'dst', which stands for a missing"),
        ("src,dst\n1,2\n\\N,3\n", "line 3 .* stands for a missing id"),
        ("src dst\na b\n# more\nb c\n", "line 3 is a comment"),
        ("to_id,from_id\n1,2\n\ufefffrom_id,to_id\n3,4\n", "line 3 repeats the header"),
        ("1,2\n\nsrc,dst\n3,4\n", "line 3 looks like a header, but the lines above"),
        ("1\n2,3\n4,5\n", "line 1 has one field"),
        ('src,dst\na,"b\nc,d\ne,"f\n', "line 2 opens a quote"),
        ("src,dst\n1,2\nsrc,dst\n3,4\n", "line 3 repeats the header"),
        ("1 2\n# end\n3 4\n", "line 2 is a comment"),
        ("src,dst\n1,2.00\n2,3.00\n", "line 2 has '2.00' in column 'dst', but column 'src' has"),
        ("src,dst\n1,2.0\n2,1.2e+17\n", "line 3 .* rounded number among integer ids"),
        ("src;dst\n1;2\n2;1.400\n", "line 3 has '1.400' in column 'dst', a formatted"),
        ("src,dst\n1,2\n#REF!,3\n", "line 3 .* failed formula"),
        ("dst,weight\n1,2\n", "--src"),
        ("src,src,dst\n1,2,3\n", "several columns called 'src'"),
        ("src,dst\n1," + "x" * 10_001, "line 2 has an id of over 10,000"),
        ("src,dst\n1,2\n" + "x" * 1_000_001, "line 3 is longer than 1,000,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("ids", [["a", "b", "c"], [5, 6, 7]])
@pytest.mark.parametrize("index", [False, True])
def test_the_numbers_of_unnamed_columns_are_no_edge(tmp_path, ids, index):
    a, b, c = ids
    content = pd.DataFrame([[a, b, 0.5], [b, c, 0.7]]).to_csv(index=index)
    ends = {"src": str(0 + index), "dst": str(1 + index)}
    with pytest.raises(Error, match="line 1 may be a header"):
        read(tmp_path, content, **ends)
    assert edges(read(tmp_path, content, header=True, **ends)) == [(a, b), (b, c)]


@pytest.mark.parametrize("missing", ["NA", "nan", "inf", "NULL"])
def test_a_missing_number_does_not_make_the_first_edge_a_header(tmp_path, missing):
    with pytest.raises(Error, match="line 1 may be a header"):
        read(tmp_path, f"a,b,{missing}\nb,c,0.5\n", src=0, dst=1)


def test_edges_above_one_that_looks_like_a_header_are_not_dropped_as_titles(tmp_path):
    with pytest.raises(Error, match="line 3 looks like a header"):
        read(tmp_path, "word,next\na,b\nfrom,to\nc,d\n", header=True)


def test_a_doubt_in_the_vertices_does_not_advise_an_option_that_changes_the_edges(tmp_path):
    with pytest.raises(Error, match="ids are called id") as caught:
        read(tmp_path, "1 2\n", vertices=save(tmp_path, "x\ny\n", "vertices.csv"))
    assert "header=" not in str(caught.value)


def test_a_message_cannot_steer_the_terminal(tmp_path):
    with pytest.raises(Error) as caught:
        read(tmp_path, "\x1b[2Ja,b,c\n1,2,\x1b]0;x\x07\n", header=True)
    assert "\x1b" not in str(caught.value)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("GZ", gzip.compress),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_files_are_read_unless_cut_short(tmp_path, suffix, compress):
    data = compress(CLEAN.encode())
    assert edges(read(tmp_path, data, f"edges.csv.{suffix}")) == EDGES
    with pytest.raises(Error, match=r"Cannot read .*edges\.csv"):
        read(tmp_path, data[:-9], f"edges.csv.{suffix}")


def test_a_zip_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "edges.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert edges(read_graph(tmp_path / "edges.zip")) == EDGES
    with zipfile.ZipFile(tmp_path / "edges.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(Error, match="holds 2 files"):
        read_graph(tmp_path / "edges.zip")


def test_one_string_in_any_file_makes_all_ids_strings(tmp_path, scheduler):
    save(tmp_path, "src,dst\n1,2\n", "day=1/a.csv")
    save(tmp_path, "DST,SRC\n007,2\n", "day=2/b.csv")
    save(tmp_path, "", "day=2/c.csv")
    save(tmp_path, "done", "_SUCCESS")
    graph = read_graph(tmp_path)
    assert edges(graph) == [("1", "2"), ("2", "007")]
    assert "such as '007'" in graph.description
    assert edges(read_graph(tmp_path / "*" / "a.csv", filters="day=1")) == [(1, 2)]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("src,dst\n1,2\n", "src,dst\n2,x\n", [("1", "2"), ("2", "x")]),
        ("src,dst,type\n", "src,dst,type\n1,2,undirected\n", [(1, 2)]),
        ("src\tdst\na\tb\n", 'src\tdst\n"a" b\tc\n', [('"a" b', "c"), ("a", "b")]),
    ],
    ids=["ids", "direction", "quotes"],
)
def test_a_wrong_guess_is_no_error_in_the_logs_of_workers(
    tmp_path, client, first, second, expected
):
    def failures():
        logs = client.get_worker_logs().values()
        return {line for log in logs for level, line in log if level == "ERROR" or "Failed" in line}

    save(tmp_path, first, "a.csv")
    save(tmp_path, second, "b.csv")
    before = failures()
    assert edges(read_graph(tmp_path)) == expected
    assert failures() <= before


@pytest.mark.parametrize(("name", "passes"), [("a.csv", 1), ("c.csv", 2)])
def test_text_is_read_again_only_for_a_wrong_guess_below_its_head(
    tmp_path, monkeypatch, name, passes
):
    reads, real = [], text._read
    monkeypatch.setattr(text, "_read", lambda readers: reads.append(1) or real(readers))
    save(tmp_path, "src,dst\n1,2\n", "b.csv")
    save(tmp_path, "src,dst\n2,x\n", name)
    assert ids(read_graph(tmp_path)) == ["1", "2", "x"]
    assert len(reads) == passes


def test_an_error_under_a_guess_that_an_earlier_piece_refutes_is_not_raised(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MOST_BYTES", 16)  # a piece for each file
    for name, rows in zip("abc", ["1,2\n3,4\n", "x,y\ny,z\n", "1,2\n3,NA"]):
        save(tmp_path, "src,dst\n" + rows, f"{name}.csv")
    assert "NA" in ids(read_graph(tmp_path))


def test_text_that_no_longer_fits_the_guess_has_changed(tmp_path, request):
    graph = read(tmp_path, "src,dst\n1,2\n")
    save(tmp_path, "src,dst\n1,x\n")
    request.getfixturevalue("client")  # for which the graph is read again
    with pytest.raises(Error, match=r"has changed.*no longer fit the types"):
        edges(graph)


def test_an_end_may_be_in_the_name_of_a_folder_above_the_path(tmp_path):
    assert edges(read(tmp_path, "dst,km\n2,50\n", "src=7/edges.csv")) == [(7, 2)]


def test_files_with_other_columns_are_not_one_table(tmp_path):
    save(tmp_path, "dst,src\n1,2\n", "a.csv")
    save(tmp_path, "3,4\n", "b.csv")
    with pytest.raises(Error, match=r"b\.csv has the columns"):
        read_graph(tmp_path)


def test_further_columns_keep_their_values(tmp_path):
    content = "src,dst,n,x,zip,weight\n1,2,5,1,01234,heavy\n2,3,6,0.5,99999,light\n"
    frame = read(tmp_path, content, columns="all", weight=False).edges.compute()
    assert frame.sort_values("src").drop(columns=["src", "dst"]).to_dict("list") == {
        "n": [5, 6],
        "x": [1.0, 0.5],
        "zip": ["01234", "99999"],
        "weight_": ["heavy", "light"],
    }


@pytest.mark.parametrize(
    ("vertices", "expected"),
    [
        ("1\n2\n3\n", [1, 2, 3]),
        ("name,ID\nx,1\ny,2\nz,3\n", [1, 2, 3]),
        ("id\n1\n2\nNew York\n", ["1", "2", "New York"]),
        (pd.DataFrame({"id": ["1", "2", "x"]}), ["1", "2", "x"]),
        (pd.DataFrame(index=pd.Index([1, 2, 3], name="id")), [1, 2, 3]),
    ],
)
def test_edges_and_vertices_share_one_type_of_id(tmp_path, vertices, expected):
    if isinstance(vertices, str):
        vertices = save(tmp_path, vertices, "vertices.csv")
    assert ids(read(tmp_path, "1 2\n", vertices=vertices, header=False)) == expected


class TestLargeFiles:
    """With spans and blocks of a few lines, so that borders fall everywhere."""

    @pytest.fixture(autouse=True, params=[47, 64])
    def _small_spans(self, monkeypatch, request):
        monkeypatch.setattr(text, "MOST_BYTES", request.param)
        monkeypatch.setattr(text, "BLOCK", 20)
        monkeypatch.setattr(text, "HEAD", 100)

    @pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
    def test_each_line_is_read_once(self, tmp_path, end):
        lines = ["src,dst", *(f"{n},{n * n}" for n in range(60))]
        assert edges(read(tmp_path, end.join(lines))) == [(n, n * n) for n in range(60)]
        lines[50] = "3"
        with pytest.raises(Error, match="line 51 has one field"):
            read(tmp_path, end.join(lines))

    def test_the_last_id_can_make_all_strings(self, tmp_path):
        content = "src,dst\n" + "".join(f"{n},1\n" for n in range(60)) + "1,01\n"
        assert ids(read(tmp_path, content)) == sorted([*map(str, range(60)), "01"])

    def test_the_last_row_can_contradict_the_direction(self, tmp_path):
        content = "Source,Target,Type\n" + "1,2,Directed\n" * 12 + "2,3,Undirected\n"
        with pytest.raises(Error, match="some edges as undirected but not all"):
            read(tmp_path, content)

    def test_rows_are_counted_over_all_spans(self, tmp_path):
        content = "# Nodes: 21 Edges: 20\n" + "".join(f"{n} {n + 1}\n" for n in range(20))
        assert read(tmp_path, content, filters="0>=15").num_edges == 5
        with pytest.raises(Error, match="declares 20 edges, but has 19"):
            read(tmp_path, content.removesuffix("19 20\n"))

    def test_lines_within_quotes_are_no_edges(self, tmp_path):
        content = "src,dst,note\n" + "1,2,x\n" * 9 + '2,3,"' + "8,9,x\n" * 40 + '"\n3,4,x\n'
        assert edges(read(tmp_path, content)) == [*[(1, 2)] * 9, (2, 3), (3, 4)]
