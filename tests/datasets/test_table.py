import pickle
import shutil

import numpy as np
import pytest
import tonic

from crest_plugin.datasets import NCARS, ClassFolders
from crest_plugin.datasets.table import open_dataset


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    monkeypatch.setattr(tonic.Dataset, "download", lambda self: pytest.fail("tried to download"))


def test_class_folders_with_what_people_leave_in_them(toy_ncars):
    expected = [(events.tolist(), label) for events, label in NCARS(toy_ncars, "test")]
    root = toy_ncars / "n-cars_test"
    for stray in (".DS_Store", "notes.md", "cars/._a.dat", "cars/Thumbs.db", "__MACOSX/a.dat"):
        (root / stray).parent.mkdir(exist_ok=True)
        (root / stray).write_bytes(b"stray")
    (root / "cars/z").mkdir()
    (root / "cars/obj_000007_td.dat").rename(root / "cars/z/LAST.DAT")
    dataset = ClassFolders(root)
    assert dataset.classes == ["background", "cars"]
    assert [(events.tolist(), label) for events, label in dataset] == expected
    xs = [event[0] for events, _ in expected for event in events]
    assert dataset.sensor_size[0] == max(xs) + 1


def test_class_folders_with_splits(toy_ncars):
    (toy_ncars / "n-cars_train").rename(toy_ncars / "Train")
    assert [len(ClassFolders(toy_ncars, split)) for split in ("train", "test")] == [80, 16]
    shutil.rmtree(toy_ncars / "n-cars_test")
    with pytest.raises(FileNotFoundError, match="no test folder"):
        ClassFolders(toy_ncars, "test")
    with pytest.raises(FileNotFoundError, match="no subfolders"):
        ClassFolders(toy_ncars / "Train/cars")
    (toy_ncars / "Train/bikes").mkdir()
    with pytest.raises(FileNotFoundError, match=r"no recordings .*bikes"):
        ClassFolders(toy_ncars)


def test_a_copy_has_the_same_fingerprint(toy_ncars, tmp_path):
    copy = shutil.copytree(toy_ncars, tmp_path / "copy")
    assert NCARS(copy).fingerprint() == NCARS(toy_ncars).fingerprint()
    (copy / "n-cars_train/cars/obj_000001_td.dat").unlink()
    assert NCARS(copy).fingerprint() != NCARS(toy_ncars).fingerprint()


def test_real_nmnist_by_name_and_as_folders(real_data):
    by_name, folders = (
        open_dataset(n, real_data / "n-mnist", "test") for n in ("N-MNIST", "folder")
    )
    assert (len(by_name), by_name.sensor_size) == (100, folders.sensor_size)
    assert by_name.targets == folders.targets
    assert by_name[57][0].tolist() == folders[57][0].tolist()


def test_a_tonic_set_from_tonics_own_save_to(tmp_path):
    for label, name in enumerate(tonic.datasets.POKERDVS.classes):
        (tmp_path / "POKERDVS/pips_test" / name).mkdir(parents=True)
        np.save(tmp_path / "POKERDVS/pips_test" / name / "0.npy", [[9, label, 2, 1]])
    dataset = open_dataset("POKERDVS", tmp_path, "test")
    assert sorted((int(events["x"][0]), label) for events, label in dataset) == [
        (label, label) for label in range(4)
    ]


def test_a_tonic_set_with_named_labels_and_no_test_split(tmp_path):
    for name in ("yak", "ant"):
        folder = tmp_path / tonic.datasets.NCALTECH101.folder_name / name
        folder.mkdir(parents=True)
        for index in range(20):
            (folder / f"image_{index:04}.bin").write_bytes(bytes([1, 2, 0, 0, index]))
    training, test = (open_dataset("NCALTECH101", tmp_path, split) for split in ("train", "test"))
    assert training.classes == test.classes == ["ant", "yak"]
    assert test.targets == [0, 0, 1, 1]
    assert len({*training.data, *test.data}) == len(training) + len(test) == 40
    assert pickle.loads(pickle.dumps(test))[3][0].tolist() == test[3][0].tolist()
    assert training.data == sorted(training.data)


@pytest.mark.parametrize("name", ["ASLDVS", "CIFAR10DVS", "DVSGesture", "DVSLip", "NMNIST"])
def test_a_missing_tonic_set_is_explained(name, tmp_path):
    with pytest.raises(FileNotFoundError, match=rf"tonic\.datasets\.{name}"):
        open_dataset(name, tmp_path, "train")
    assert not list(tmp_path.iterdir())


def test_an_unknown_name_lists_the_known(tmp_path):
    with pytest.raises(ValueError, match="'dvsgesture'"):
        open_dataset("SHD", tmp_path, "train")
