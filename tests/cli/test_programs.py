from pathlib import Path

import pytest

from tests.cli.support import column

HEAD = """\
from __future__ import annotations
import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
import bsp_dask as bsp
"""

LARGEST = """
def larger(values):
    return max(values)

@dataclass(frozen=True)
class Largest(bsp.VertexProgram):
    '''Spread the largest value.

    Parameters
    ----------
    scale : int
        Multiplies
        each id.
    '''
    scale: int = 1
    fail_at: int = -1
    state = {"value": 0}

    @bsp.phase(sends=bsp.Max("int64"), aggregates={"top": bsp.Max("int64", sticky=True)})
    def compute(self, vertex, messages):
        if vertex.superstep == self.fail_at:
            raise KeyError("my own bug")
        best = larger([vertex.id * self.scale, *messages])
        if best > vertex["value"]:
            vertex["value"] = best
            vertex.send_to_neighbors(best)
        vertex.aggregate(top=best)
        vertex.vote_to_halt()
"""

ECHO = """
class Side(enum.Enum):
    LEFT = 1

@dataclass(frozen=True)
class Echo(bsp.VertexProgram):
    {field}
    state = {{"seen": ""}}

    @bsp.phase()
    def compute(self, vertex, messages):
        vertex["seen"] = repr(self.{name})
        vertex.vote_to_halt()
"""


def save(code, name="mine.py"):
    Path(name).write_text(HEAD + code)


@pytest.fixture
def where(scheduler, request):
    if scheduler == "threads":
        return []
    return ["--scheduler", request.getfixturevalue("client").scheduler.address]


def test_a_program_in_a_file_runs_where_nothing_can_import_it(cli, where):
    save(LARGEST, "random.py")
    result = cli("run random.py:Largest pair.csv --scale 10 --undirected -o out", *where)
    assert column("out", "value") == {1: 20, 2: 20}
    assert result.stdout == "2 vertices.\nid  value\n 1     20\n 2     20\nAggregate top: 20\n"


def test_an_exception_in_compute_shows_its_traceback_and_superstep(cli, where):
    save(LARGEST)
    message = cli("run mine.py:Largest pair.csv --fail-at 1", *where, code=1).stderr
    trace = message.partition("Traceback (most recent call last):\n")[2]
    assert "mine.py" in trace.splitlines()[0]
    for part in ('raise KeyError("my own bug")', "superstep 1", "at vertex 2"):
        assert part in trace


def test_a_run_goes_on_once_the_bug_is_fixed(cli):
    line = "run mine.py pair.csv --fail-at 1 --checkpoint ck --resume -o out"
    save(LARGEST)
    cli(line, code=1)
    save(LARGEST.replace('raise KeyError("my own bug")', "pass"))
    assert "resuming after superstep 0" in cli(line).stderr
    assert column("out", "value") == {1: 1, 2: 2}


def test_help_comes_from_the_class(cli):
    save(LARGEST)
    text = " ".join(cli("run mine.py:Largest --help").stdout.split())
    assert "Spread the largest value." in text
    assert "--scale INTEGER Multiplies each id. [default: 1]" in text


@pytest.mark.parametrize(
    ("field", "flags", "seen"),
    [
        ("x: float", "--x 2", "2.0"),
        ("x: bool = True", "--no-x", "False"),
        ("x: bool = True", "", "True"),
        ("x: bool", "--x", "True"),
        ("x: str | None = None", "--x 7", "'7'"),
        ("x: bsp.Id = 0", "--x 7", "7"),
        ("x: tuple[bsp.Id, ...] = ()", "--x 7 --x 8", "(7, 8)"),
        ("x: Sequence[float] = field(default_factory=list)", "", "[]"),
        ("x: Mapping[str, int] | None = None", "--x a=b=1", "{'a=b': 1}"),
        ("x: Literal['in', 'out'] = 'in'", "--x out", "'out'"),
        ("x: Side | None = None", "--x left", "<Side.LEFT: 1>"),
        ("x: Callable[[int], int] | None = None", "", "None"),
        ("keep: int = 0", "--program-keep 5 --keep 3", "5"),
        ("input: int = 0", "--input 5", "5"),
        ("K: int = 0", "--K 5", "5"),
    ],
)
def test_a_field_is_a_flag_of_its_type(cli, field, flags, seen):
    save(ECHO.format(field=field, name=field.partition(":")[0]))
    cli(f"run mine.py:Echo pair.csv -o out {flags}")
    assert column("out", "seen")[1] == seen


def test_further_edge_columns_and_a_neighbouring_module_reach_a_program(cli):
    Path("code").mkdir()
    Path("code/toll_rules.py").write_text("RATE = 3")
    save(
        """
from toll_rules import RATE

class Toll(bsp.VertexProgram):
    state = {"toll": 0}

    @bsp.phase()
    def compute(self, vertex, messages):
        vertex["toll"] = sum(RATE * edge["lanes"] for edge in vertex.edges)
        vertex.vote_to_halt()
""",
        "code/mine.py",
    )
    Path("roads.csv").write_text("src,dst,lanes\n1,2,4\n")
    for name in ("lanes", "all"):
        cli(f"run code/mine.py roads.csv --column {name} -o {name}")
        assert column(name, "toll") == {1: 12, 2: 0}


@pytest.mark.parametrize(
    ("code", "reference", "cause"),
    [
        ("", "absent.py:Largest", "Cannot read absent.py"),
        ("", "mine.py:Largest", "defines no program"),
        (LARGEST, "mine.py:larger", "as in mine.py:Largest"),
        (LARGEST + "class Other(Largest): pass", "mine.py", "Largest, Other"),
        (LARGEST.replace('vertex["value"] =', 'vertex["typo"] ='), "mine.py", "superstep 0"),
        (ECHO.format(field="x: Callable", name="x"), "mine.py", "cannot be given as a flag"),
        (ECHO.format(field="x: int", name="x"), "mine.py", "Missing option '--x'"),
    ],
)
def test_a_mistake_about_a_program_gets_one_message(refused, code, reference, cause):
    save(code)
    assert cause in refused(f"run {reference} pair.csv")


@pytest.mark.parametrize(("code", "kind"), [("def (", "SyntaxError"), ("1 / 0", "ZeroDivision")])
def test_a_file_that_fails_to_run_shows_where(cli, code, kind):
    save(code)
    message = cli("run mine.py:Any pair.csv", code=1).stderr
    assert 'mine.py", line 7' in message
    assert kind in message
    assert "click" not in message
