import re
import shutil
from pathlib import Path

from tests.cli.support import DATA


def test_the_command_lines_of_the_manual_run(cli):
    page = (DATA.parent / "docs/command-line.md").read_text("utf-8")
    shutil.copytree(DATA, "data")
    Path("spread.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    for line in lines.splitlines():
        assert cli(line.removeprefix("bsp-dask ")).stdout
    assert {"ranks", "topics.csv", "nightly"} <= {path.name for path in Path("out").iterdir()}
