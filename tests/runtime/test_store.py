import pyarrow as pa
import pytest

from bsp_dask.errors import SnapshotError
from bsp_dask.runtime.credentials import redact
from bsp_dask.runtime.store import Damaged, Manifest, Store

TABLE = pa.table(
    {
        "when": pa.array([1, None], pa.timestamp("s")),
        "path": pa.array([["a"], []], pa.large_list(pa.large_string())),
    }
)


def save(store, number):
    entry = store.new_entry("thing", number)
    store.commit(manifest := Manifest(entry, {"rows": [store.write(entry, "rows", 0, TABLE)]}, {}))
    return manifest


def claimed(folder):
    store = Store(folder)
    store.claim()
    return store


@pytest.mark.parametrize("name", ["plain", "night [1] *", "día/50%"])
def test_a_table_comes_back_with_its_types_from_any_folder(tmp_path, name):
    store = claimed(tmp_path / name)
    store.retain([save(store, 1), manifest := save(store, 2)][1:], "thing")
    assert store.entries("thing") == [manifest.entry]
    assert store.read(store.manifest(manifest.entry).files["rows"][0]).equals(TABLE)


def test_an_earlier_writer_can_neither_commit_nor_delete(tmp_path):
    older, newer = claimed(tmp_path), claimed(tmp_path)
    manifest = save(newer, 1)
    for act in (lambda: save(older, 2), lambda: older.retain([], "thing")):
        with pytest.raises(SnapshotError, match="taken over"):
            act()
    assert [path.parent.name for path in tmp_path.glob("*/manifest.json")] == [manifest.entry]


def test_a_writer_that_is_overtaken_while_it_deletes_spares_the_newer_files(tmp_path, monkeypatch):
    older, saved = claimed(tmp_path), []
    save(older, 1)
    check = older.check_claim

    def check_and_be_overtaken():
        check()
        saved.append(save(claimed(tmp_path), 2))

    monkeypatch.setattr(older, "check_claim", check_and_be_overtaken)
    older.retain([], "thing")
    assert older.entries("thing") == [saved[0].entry]
    assert older.read(saved[0].files["rows"][0]).equals(TABLE)


def test_a_manifest_cannot_name_a_file_outside_its_folder(tmp_path):
    file = save(claimed(tmp_path), 1).files["rows"][0]
    with pytest.raises(Damaged, match="not ours"):
        claimed(tmp_path / "inner").read(file | {"path": f"../{file['path']}"})


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("sftp://ann:p@ss@host/ck", "sftp://host/ck"),
        ("cannot get https://host/ck?sig=abc&x=1 now", "cannot get https://host/ck now"),
        ("/data/ann@home/ck", "/data/ann@home/ck"),
    ],
)
def test_credentials_are_left_out_of_text(text, shown):
    assert redact(text) == shown
