"""A thread of every released format keeps opening, and goes on where it stood."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from bsp_dask.workflow import Command
from tests.workflow.make_fixture import FORMAT, FRAME, INVOICE, PLAIN, THREAD, build


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_it_opens_and_resumes(tmp_path, number):
    app = build(shutil.copytree(Path(__file__).parent / f"format-{number}", tmp_path / "ck"), "now")
    state = app.get_state(THREAD)
    assert (state.next, [question.value for question in state.interrupts]) == (
        ("review",),
        ["pay?"],
    )
    assert [past.metadata["step"] for past in app.get_state_history(THREAD)] == [1, 0, -1]

    result = app.invoke(Command(resume="yes"), THREAD)
    assert result["log"] == ["draft then", "ann", "yes", "a then", "b then", "closed now"]
    assert result["plain"] == PLAIN
    assert result.get("invoice") == (INVOICE if number > 1 else None)
    pd.testing.assert_frame_equal(result["frame"], FRAME)
