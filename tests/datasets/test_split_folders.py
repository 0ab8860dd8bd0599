"""One rule says which folders are splits, for every data set."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crest_plugin.datasets import EVUAV, NCARS, BoxFolders, ClassFolders
from crest_plugin.datasets.files import MissingSplitError, files_of_split, splits_of
from crest_plugin.errors import InputError
from tests.recordings import noise, write_dat, write_evuav

PAIRS = [
    ("training", "testing"),
    ("train2017", "test2017"),
    ("n-cars_train", "n-cars_test"),
    ("train_a", "test_b"),
    ("TRAIN", "Test set"),
    ("trainset", "testdata"),
    ("GesturesTrain", "GesturesTest"),
    ("train_day", "test_night"),
]


def make(root, *names):
    """Recordings with empty YOLO labels under ``labels``, if asked for by a name with a *."""
    for seed, name in enumerate(names):
        path = write_dat(root / f"{name.strip('*')}.dat", noise(30, (9, 9), 999, seed), (10, 10))
        if name.endswith("*"):
            path.with_suffix(".txt").touch()


def names_in(dataset):
    return "".join(path[-5] for path in dataset.data)


@pytest.mark.parametrize(("train", "test"), PAIRS)
def test_every_data_set_knows_the_same_splits(tmp_path, train, test):
    make(tmp_path / "c", f"{train}/background/a", f"{train}/cars/b")
    make(tmp_path / "c", f"{test}/background/c", f"{test}/cars/d")
    make(tmp_path / "b", f"{train}/a*", f"{train}/b*", f"{test}/c*", f"{test}/d*")
    for folder, name in [(train, "a"), (train, "b"), (test, "c"), (test, "d")]:
        write_evuav(tmp_path / "e" / folder / f"{name}.npz", 0)
    for kind, root in [(ClassFolders, "c"), (NCARS, "c"), (BoxFolders, "b"), (EVUAV, "e")]:
        assert names_in(kind(tmp_path / root, "train")) == "ab"
        assert names_in(kind(tmp_path / root, "test")) == "cd"
        with pytest.raises(MissingSplitError):
            kind(tmp_path / root, "val")
    assert ClassFolders(tmp_path / "c").classes == ["background", "cars"]


@settings(max_examples=50)
@given(
    st.sampled_from(["", "dvs_", "2024-", "my data "]),
    st.sampled_from(["", "2017", "_a", "-set", "_events"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from(["", "events/", "training_data/", "train_test_split/"]),
    st.sampled_from(["", "test_tube/", "train/", "contest/"]),
)
def test_a_split_survives_its_spelling_and_what_is_around_it(
    tmp_path_factory, before, after, case, above, below
):
    root = tmp_path_factory.getbasetemp()
    folders = [case(before + word + after) for word in ("training", "valid", "test")]
    paths = [root / f"{above}{folder}/{below}a.dat" for folder in folders]
    assert splits_of(paths, root) == ["train", "val", "test"]


@pytest.mark.parametrize("name", ["train", "trainers", "contest", "test_tube", "valid"])
def test_a_class_may_be_named_like_a_split(tmp_path, name):
    make(tmp_path / "flat", "bus/a", f"{name}/b")
    make(tmp_path / "split", "train/bus/a", f"train/{name}/b", "test/bus/c", f"test/{name}/d")
    for root, split, files in [("flat", "train", "ab"), ("split", "test", "cd")]:
        dataset = ClassFolders(tmp_path / root, split)
        assert (dataset.classes, names_in(dataset)) == (["bus", name], files)


def test_words_as_classes_inside_a_split(tmp_path):
    make(tmp_path, "train/test/a", "train/train/b", "train/tree/c")
    assert ClassFolders(tmp_path).classes == ["test", "train", "tree"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["test1/a", "test2/b"], "no train folder, only the split folders test1, test2"),
        (["bus/monday/a", "train/monday/b"], "train may be a split, or a class like bus"),
        (["cat/train/a", "cat/test/b", "dog/train/c"], "cat holds the splits test and train"),
        (["train/a", "test/b"], "train has no subfolders, and its name makes it a split"),
    ],
)
def test_class_folders_in_doubt_are_refused(tmp_path, names, message):
    make(tmp_path, *names)
    with pytest.raises((InputError, FileNotFoundError), match=message):
        ClassFolders(tmp_path)


def test_a_scene_named_like_a_split_is_not_the_only_one_trained_on(tmp_path):
    make(tmp_path, "city/a*", "test_track/b*")
    assert names_in(BoxFolders(tmp_path)) == "ab"
    make(tmp_path, "train/c*")
    shutil.rmtree(tmp_path / "test_track")
    with pytest.raises(InputError, match=r"c\.dat lies in a folder named like the train split"):
        BoxFolders(tmp_path)


def test_a_split_may_come_in_parts_but_a_backup_is_none(tmp_path):
    make(tmp_path, "train_a/x/a", "train_b/x/b", "train_b/y/c", "train_old/x/d")
    (tmp_path / "runs/first").mkdir(parents=True)
    (tmp_path / "runs/first/history.csv").write_text("epoch,loss\n")
    dataset = ClassFolders(tmp_path)
    assert (names_in(dataset), dataset.targets) == ("abc", [0, 0, 1])
    assert files_of_split(tmp_path, "train", "*.dat") == dataset.data


def test_a_classifiers_validation_folder_keeps_the_training_numbers(tmp_path):
    make(tmp_path, "train/ant/a", "train/bee/b", "train/cat/c")
    (tmp_path / "val").mkdir()
    for root in (tmp_path, tmp_path / "train"):
        with pytest.raises(MissingSplitError, match="no val folder"):
            ClassFolders(root, "val")
    make(tmp_path, "Valid/ant/d", "Valid/cat/e")
    dataset = ClassFolders(tmp_path, "val")
    assert (names_in(dataset), dataset.targets) == ("de", [0, 2])
    assert dataset.classes == ["ant", "bee", "cat"]


TABLE = "x,y,t,p\n" + "".join(f"{n},2,{n * 1000},1\n" for n in range(5))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.csv", b""),
        ("b.txt", b""),
        ("b.csv", b"The camera was not found.\n"),
        ("b.csv", TABLE.encode("utf-16")),
        ("b.tsv", bytes(500)),
        ("b.txt", bytes(range(128, 256))),
    ],
)
def test_a_damaged_table_in_a_class_is_refused_by_name(tmp_path, name, content):
    make(tmp_path, "cat/a")
    (tmp_path / "cat" / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        list(ClassFolders(tmp_path))


def test_only_notes_are_passed_over(tmp_path):
    (folder := tmp_path / "cat").mkdir()
    (folder / "a.csv").write_text(TABLE)
    (folder / "b.csv").write_text(TABLE, "utf-8-sig")
    (folder / "README.txt").write_text("Rows look like this:\n1 2 3 1\n")
    (folder / "setup.txt").write_text("The camera stood on the table.\n")
    expected = [(n, 2, n * 1000, 1) for n in range(5)]
    assert [events.tolist() for events, _ in ClassFolders(tmp_path)] == [expected] * 2
    (folder / "c.txt").write_text(TABLE)
    with pytest.raises(InputError, match=r"setup\.txt"):  # now it may be a failed recording
        list(ClassFolders(tmp_path))


@pytest.mark.parametrize("kind", [ClassFolders, BoxFolders])
def test_the_readers_options_reach_the_files_that_take_them(tmp_path, kind):
    make(tmp_path, "cat/a")
    np.savetxt(tmp_path / "cat/b.csv", [[0.001, 7, 3, 1], [0.0015, 8, 4, 0]], delimiter=",")
    for name in "ab" if kind is BoxFolders else "":
        (tmp_path / f"cat/{name}.txt").touch()
    dataset = kind(tmp_path, columns="tyxp", time_unit="s")
    assert (len(dataset[0][0]), dataset[1][0].tolist()) == (30, [(3, 7, 1000, 1), (4, 8, 1500, 0)])
    assert repr(dataset) != repr(kind(tmp_path, columns="txyp", time_unit="s"))
