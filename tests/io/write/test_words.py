import gzip

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest

from bsp_dask.errors import Error
from bsp_dask.io import write


def lists(rows):
    return pd.DataFrame({"walk": pd.arrays.ArrowExtensionArray(pa.array(rows))})


def test_each_list_is_a_line_of_words(tmp_path):
    frame = dd.from_pandas(lists([["é", "-b", 'c,"d'], ["e"], ["f", "g"]]), npartitions=2)
    assert write(frame, tmp_path / "walks.txt").rows == 3
    assert (tmp_path / "walks.txt").read_text("utf-8") == 'é -b c,"d\ne\nf g\n'


def test_an_id_comes_first_and_the_file_can_be_replaced(tmp_path):
    frame = lists([[2**63 - 1, -1], [3, 4]]).rename_axis("id")
    write(frame[:1], tmp_path / "out.txt.gz")
    write(frame, tmp_path / "out.txt.gz", overwrite=True)
    text = gzip.decompress((tmp_path / "out.txt.gz").read_bytes())
    assert text == b"0 9223372036854775807 -1\n1 3 4\n"


def test_only_our_own_text_is_replaced(tmp_path):
    ours, theirs = tmp_path / "walks.txt", tmp_path / "table.txt"
    write(lists([["a\0b"]]), ours)
    write(lists([["c"]]), ours, overwrite=True)
    assert ours.read_text() == "c\n"
    theirs.write_text('"id"\t"name"\n1\t"ann"\n')  # as R's write.table does
    with pytest.raises(Error, match="never overwritten"):
        write(lists([["c"]]), theirs, overwrite=True)


@pytest.mark.parametrize("row", [["New York"], ["a\nb"], ["a\xa0b"], [""], [None], None])
def test_what_would_be_read_as_other_words_is_refused(tmp_path, row):
    with pytest.raises(Error, match="separates values by spaces"):
        write(lists([["a"], row]), tmp_path / "walks.txt")
    assert not [*tmp_path.iterdir()]
