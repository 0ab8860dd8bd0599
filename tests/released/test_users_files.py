"""What users saved themselves under version 0.1: state dicts, and pickles of whole objects."""

import copy
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import crest_plugin as crest
from crest_plugin.old_pickles import DISSOLVED_PACKAGES, MOVED
from tests.recordings import noise
from tests.released.cases import RUNS, USERS_NETWORKS, best_box, in_float64, input_of, users_network

with zipfile.ZipFile(Path(__file__).with_name("fixtures.zip")) as archive:
    PICKLED = [Path(name).stem for name in archive.namelist() if name.startswith("networks/")]


NOW_REMEMBER = ["fsnode-learnt", "fewspike", "converted-lifnode", "converted-leaky"]


def unpickled(name):
    return torch.load(f"networks/{name}.pt", weights_only=False)


@pytest.mark.parametrize("name", USERS_NETWORKS)
@pytest.mark.parametrize("sample", [None, torch.ones(4, 6)], ids=["plain", "calibrated"])
def test_a_state_dict_loads_strictly_and_gives_what_it_gave(name, sample, answers):
    network, answer = (
        users_network(name, sample, name in NOW_REMEMBER),
        answers["state_dicts"][name],
    )
    network.load_state_dict(torch.load(f"state_dicts/{name}.pt"))
    assert_close(in_float64(network, *answer["inputs"]), answer["results"])


@pytest.mark.parametrize("name", NOW_REMEMBER)
def test_without_the_upgrade_step_a_state_dict_is_refused(name):
    with pytest.raises((ValueError, RuntimeError), match=r"decay=0|Missing.*beta"):
        users_network(name, None).load_state_dict(torch.load(f"state_dicts/{name}.pt"))


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickled_module_gives_the_outputs_and_gradients_that_it_gave(name, answers):
    network, answer = unpickled(name), answers["networks"][name]
    saved_again = pickle.loads(pickle.dumps(copy.deepcopy(network)))
    saved_again.load_state_dict(network.state_dict())
    for each in (network, saved_again):
        assert_close(in_float64(each, *answer["inputs"]), answer["results"])


@pytest.mark.parametrize("name", ["converted-relu", "fsnode", "fewspike", "yolo", "spsegnet"])
def test_a_pickled_network_runs_on_spikes(name, answers):
    network, answer = unpickled(name).double(), answers["networks"][name]
    with crest.spiking(network), torch.no_grad():
        assert_close(network(answer["inputs"][0].double()), answer["results"][0][0])


@pytest.mark.parametrize("name", ["classifier", "detector", "drones"])
def test_a_pickle_of_a_loaded_model_keeps_its_transform_classes_and_boxes(name, answers):
    model, answer = unpickled(f"loaded-{name}"), answers["loaded"][f"runs/{name}"]
    assert model.classes == answer["classes"]
    sample = input_of(model, RUNS[name].recording)
    assert_close(sample.sum(0), answer["input"])
    if name == "detector":
        assert best_box(model, answer["output"], sample) == pytest.approx(answer["box"], abs=1e-4)


def test_a_pickled_mestor_does_not_trim_unless_it_did(answers):
    events = crest.read_events("data/crops/test/tall/0.dat")
    old = pickle.loads(Path("mestor.pickle").read_bytes())
    assert_close(torch.from_numpy(old(events)), answers["mestor"])
    new = pickle.loads(pickle.dumps(crest.MESTOR(**vars(old) | {"trim": True})))
    assert abs(new(events) - old(events)).max() > 0.1


def test_pickled_scores_keep_their_counts(answers):
    assert_close(torch.load("scores.pt", weights_only=False).compute(), answers["scores"])


def test_pickles_open_in_a_process_that_has_not_imported_the_package():
    program = """
import glob, pickle, sys
pickle.load(open("mestor.pickle", "rb"))
assert "torch" not in sys.modules
import torch
for path in glob.glob("networks/*.pt"):
    torch.load(path, weights_only=False)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_only_what_pickles_name_has_a_stand_in_and_none_hides_a_real_module():
    paths = [*Path("networks").iterdir(), Path("scores.pt"), Path("mestor.pickle")]
    stored = b"".join(path.read_bytes() for path in paths)
    for module, (_, names) in MOVED.items():
        for name in names.split():
            assert f"crest_plugin.{module}\n{name}\n".encode() in stored
    for module in [*MOVED, *DISSOLVED_PACKAGES]:
        path = Path(crest.__file__).parent.joinpath(*module.split("."))
        assert not path.with_suffix(".py").exists()
        assert not (path / "__init__.py").exists()


def test_a_pickled_detector_predicts_as_its_model_file_does():
    pickled, events = unpickled("loaded-detector"), noise(300, (20, 20), 10_000, 0)
    period = int(pickled.transform.duration)
    ours = crest.predict(pickled, events, confidence=0.001, period=period)
    assert len(ours)
    assert (ours == crest.predict("runs/detector", events, confidence=0.001, period=period)).all()
