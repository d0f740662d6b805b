"""A page's Python blocks run in order, in one namespace, in a folder with a copy of data/."""

import linecache
import re
import shutil
import sys
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType

import pytest

from bsp_dask import algorithms
from tests.processes import forking

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    module = ModuleType("example")  # dataclasses and type hints look their module up
    monkeypatch.setitem(sys.modules, "example", module)
    text = page.read_text("utf-8")
    blocks = [*BLOCK.finditer(text)]
    assert len(blocks) == text.count("```python"), "a block is indented or is not closed"
    for block in blocks:
        # Blank lines in front make a traceback give the line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        # A compiled phase needs its source, so it must run in the block that defines it.
        lines = source.splitlines(keepends=True)
        monkeypatch.setitem(linecache.cache, str(page), (len(source), None, lines, str(page)))
        with forking() if "Client(" in source else nullcontext():
            exec(compile(source, str(page), "exec"), vars(module))


def test_every_algorithm_answers_a_question():
    linked = re.findall(r"\[`(\w+)`\]", (ROOT / "docs/choosing.md").read_text("utf-8"))
    assert set(linked) == set(algorithms.__all__)
