import numpy as np
import pytest
from expelliarmus import Wizard
from hypothesis import given
from hypothesis import strategies as st

from crest_plugin import read_events
from crest_plugin.datasets import NCARS

RECORD = np.array([7, 3 | 5 << 14 | 1 << 28], "<u4").tobytes()


def test_real_files_read_as_expelliarmus_reads_them(real_data):
    dataset = NCARS(real_data / "n-cars", "train")
    assert np.bincount(dataset.targets).tolist() == [7482, 7940]
    for index in range(0, len(dataset), 500):
        expected = Wizard(encoding="dat").read(dataset.data[index])
        for field in "xytp":
            np.testing.assert_array_equal(dataset[index][0][field], expected[field])


@pytest.mark.parametrize("header", [b"", b"% a\n% b\n\0\x08", b"% a\r\n\x0c\x08"])
def test_record_layout(tmp_path, header):
    (tmp_path / "a.dat").write_bytes(header + RECORD)
    assert read_events(tmp_path / "a.dat").tolist() == [(3, 5, 7, 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"% a\n", "is (cut short|damaged)"),
        (b"% a\n\0\x08" + RECORD[:-1], "is cut short"),
        (b"% a\n\0\x10" + RECORD * 2, "(?!is cut short)"),
    ],
)
def test_damaged_files_are_named(tmp_path, content, cause):
    (tmp_path / "a.dat").write_bytes(content)
    with pytest.raises(ValueError, match=rf"a\.dat {cause}"):
        read_events(tmp_path / "a.dat")


@given(st.lists(st.sampled_from([b"% ", b"\n", b"\0", b"\x08", b"\xff", RECORD])).map(b"".join))
def test_any_bytes_are_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzz.dat"
    path.write_bytes(content)
    try:
        outcome = len(read_events(path)) * 8 <= len(content)
    except ValueError as error:
        outcome = "fuzz.dat" in str(error)
    assert outcome


def test_order_transforms_and_stray_files(toy_ncars):
    (toy_ncars / "n-cars_test/cars/._obj_000000_td.dat").write_bytes(b"resource fork")
    dataset = NCARS(toy_ncars, "test", transform=len, target_transform=NCARS.classes.__getitem__)
    assert list(dataset) == [(400, "background")] * 8 + [(400, "cars")] * 8


def test_wrong_folder_and_split_are_explained(toy_ncars):
    with pytest.raises(FileNotFoundError, match="folder that holds n-cars_train"):
        NCARS(toy_ncars / "n-cars_train")
    with pytest.raises(ValueError, match="split"):
        NCARS(toy_ncars, "validation")
