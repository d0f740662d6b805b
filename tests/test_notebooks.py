import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
SECONDS = r", [\d.]+ s"

# All that each notebook shows of progress, and the answers that it checks for itself.
SHOWN = {
    "1-explore-a-graph": [
        rf"Degrees: finished after 2 supersteps{SECONDS}",
        rf"PageRank: finished after \d+ supersteps, change [\d.]+e-10{SECONDS}",
        rf"Louvain: finished after \d+ supersteps, modularity 0\.7\d+{SECONDS}",
    ],
    "2-write-a-vertex-program": [
        rf"Distances: finished after \d+ supersteps{SECONDS}",
        rf"ShortestPaths: finished after \d+ supersteps{SECONDS}",
        "True",
    ],
    "3-stop-edit-and-resume": [
        rf"Reach: finished after \d+ supersteps{SECONDS}",
        rf"Reach: finished after \d+ supersteps{SECONDS} \(resuming after superstep 15\)",
        rf"ShortestPaths: finished after \d+ supersteps{SECONDS}",
        "True",
    ],
    "4-choose-a-threshold": [
        rf"{program}: finished after \d+ supersteps{SECONDS}"
        for program in ("ThresholdClusters", "ClusterMetrics", "Bridges", "ConnectedComponents")
    ],
}
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda p: p.stem
)


def check_outputs(notebook, name):
    shown = [
        out.data for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    texts = [data["text/plain"] for data in shown]
    lines = [text for text in texts if re.match(r"\w+: |True$|False$", text)]
    assert re.fullmatch("\n".join(SHOWN[name]), "\n".join(lines))
    assert any("image/png" in data for data in shown)


@each_notebook
def test_a_notebook_runs_and_keeps_one_line_of_progress_for_each_run(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    check_outputs(notebook, path.stem)


@each_notebook
def test_a_notebook_is_saved_small_with_its_pictures_and_no_trace_of_a_machine(path):
    notebook = nbformat.read(path, as_version=4)
    check_outputs(notebook, path.stem)
    assert path.stat().st_size < 400_000
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", ())]
    words = [(out.get("text"), out.get("data", {}).get("text/plain")) for out in outputs]
    assert not re.search(r"://|\d+(\.\d+){3}|[\s'\"]/\w", str([notebook.metadata, words]))
