import sys

import numpy as np
import pytest
from scipy.io import savemat

import crest_plugin as crest
from crest_plugin.datasets.files import MissingSplitError
from crest_plugin.datasets.from_tonic import NAMES, FromTonic
from crest_plugin.errors import InputError
from tests.camera_files import write_aedat4, write_atis
from tests.recordings import noise

EVENTS = noise(200, (34, 34), 300)
EVENTS["t"] *= 1000


def write_mat(path, events):
    """ASL-DVS counts its rows from the bottom."""
    x, y, t, p = (events[name][:, None] for name in "xytp")
    savemat(
        path, {"x": x.astype("u1"), "y": (179 - y).astype("u1"), "ts": t.astype("i4"), "pol": p}
    )


def write_gesture(path, events):
    np.save(path, np.array([(x, y, p, t / 1000) for x, y, t, p in events.tolist()]))


def write_poker(path, events):
    np.save(path, np.array(events[list("txyp")].tolist()))


# A training sample's path, its class, and how to write it.
LAYOUTS = {
    "ASLDVS": ("c/c_{}.mat", "c", write_mat),
    "CIFAR10DVS": (
        "cat/cifar10_cat_{}.aedat4",
        "cat",
        lambda *both: write_aedat4(*both, (128, 128)),
    ),
    "DVSGesture": ("ibmGestureTrain/user{}_led/7.npy", "Arm roll", write_gesture),
    "DVSLip": ("DVS-Lip/train/allow/{}.npy", "allow", np.save),
    "NCALTECH101": ("Caltech101/ant/image_{}.bin", "ant", write_atis),
    "NMNIST": ("Train/3/{}.bin", "3 - three", write_atis),
    "POKERDVS": ("pips_train/di/{}.npy", "di", write_poker),
}


def write_set(root, name):
    pattern, _, write = LAYOUTS[name]
    for index in range(10):
        path = root / pattern.format(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, EVENTS)


@pytest.mark.parametrize("name", NAMES)
def test_each_set_from_files_in_its_own_format(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "aedat", None)
    write_set(tmp_path, name)
    dataset = FromTonic(name, tmp_path, "train")
    events, label = dataset[3]
    assert events[list("xytp")].tolist() == EVENTS.tolist()
    assert dataset.classes[label] == LAYOUTS[name][1]
    transform = crest.MESTOR(dataset.sensor_size or (34, 34, 2))
    np.testing.assert_array_equal(transform(events), transform(EVENTS))


@pytest.mark.parametrize("name", ["ASLDVS", "CIFAR10DVS", "DVSGesture", "DVSLip", "NMNIST"])
def test_a_broken_sample_is_named(tmp_path, name):
    write_set(tmp_path, name)
    dataset = FromTonic(name, tmp_path, "train")
    with open(dataset.data[3], "r+b") as file:
        file.truncate(998)
    with pytest.raises(InputError, match=dataset.data[3]):
        dataset[3]


def test_a_folder_that_is_no_class_is_named(tmp_path):
    write_set(tmp_path, "CIFAR10DVS")
    (tmp_path / "cat").rename(tmp_path / "kitten")
    with pytest.raises(InputError, match="kitten"):
        FromTonic("CIFAR10DVS", tmp_path, "train")


@pytest.mark.parametrize("name", ["NMNIST", "NCALTECH101"])
def test_the_test_split_never_stands_in_for_validation(tmp_path, name):
    write_set(tmp_path, name)
    with pytest.raises(MissingSplitError):
        FromTonic(name, tmp_path, "val")
