import json
import sys

import pytest

from pipelines import document_analysis


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["document_analysis.py", *map(str, arguments)])
        document_analysis.main()
        return json.loads((tmp_path / "out/document_analysis.json").read_text("utf-8"))

    monkeypatch.chdir(tmp_path)
    return run


def test_the_sample_is_reported_in_order_on_threads_and_on_a_cluster(run, request):
    findings = run()
    topics = ["starter", "dough", "oven", "gate", "water", "tunnel"]
    assert [f["chunk"] for f in findings] == [1, 2, 3, 1, 2, 3]
    for topic, finding in zip(topics, findings, strict=True):
        assert topic in finding["keywords"]
        assert topic in finding["summary"]
    address = request.getfixturevalue("client").scheduler.address
    assert run("--scheduler", address, "--checkpoint", "ck") == findings


def test_a_users_own_file_gives_the_sentence_with_the_repeated_words(run, tmp_path):
    text = "Cafés open early.\r\nThe cafés sell tea. Tea is cheap. Cafés close."
    (tmp_path / "mine.txt").write_bytes(text.encode("utf-8-sig"))
    (tmp_path / "empty.txt").touch()
    (finding,) = run("mine.txt", "empty.txt")
    assert finding["summary"] == "The cafés sell tea."
    assert finding["keywords"][:2] == ["cafés", "tea"]


def test_chunks_keep_every_word_and_stay_short():
    words = [str(n) for n in range(1000)]
    chunks = document_analysis.chunks("Title\n\n" + " ".join(words) + "\n\nEnd")
    assert " ".join(chunks).split() == ["Title", *words, "End"]
    assert [len(chunk.split()) for chunk in chunks] == [400, 400, 201, 1]


def test_a_rerun_analyses_only_what_is_left_unless_the_text_changed(run, monkeypatch, tmp_path):
    calls = []

    def analyse(text):
        calls.append(text)
        if calls == ["one", "two"]:
            raise ValueError("no answer")
        return {"summary": text}

    monkeypatch.setattr(document_analysis, "analyse", analyse)
    (tmp_path / "a.txt").write_text("one")
    (tmp_path / "b.txt").write_text("two")
    arguments = [".", "--checkpoint", "ck", "--concurrency", 1]
    with pytest.raises(ValueError, match="no answer"):
        run(*arguments)
    assert [f["summary"] for f in run(*arguments)] == ["one", "two"]
    assert calls == ["one", "two", "two"]
    (tmp_path / "b.txt").write_text("three")
    assert [f["summary"] for f in run(*arguments)] == ["one", "three"]


@pytest.mark.parametrize(
    ("path", "message"), [("absent", "absent"), ("latin", "latin is not UTF-8"), (".", "no .txt")]
)
def test_bad_input_is_named(path, message, run, tmp_path):
    (tmp_path / "latin").write_bytes("café".encode("latin-1"))
    with pytest.raises(SystemExit, match=message):
        run(path)
