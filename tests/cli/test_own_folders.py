"""The commands on users' class folders: units of time, splits, overlap and stray timestamps."""

import json
import shutil

import numpy as np
import pytest

import crest_plugin as crest
from tests.recordings import noise, write_dat

SMALL = ["epochs=1", "batch_size=8", "mestor.output_size=8", "model.widths=[4]"]


def write_csv(path, events, microseconds_a_unit=1, decimals=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = [events["t"] / microseconds_a_unit, events["x"], events["y"], events["p"]]
    np.savetxt(path, np.column_stack(columns), [f"%.{decimals}f", "%d", "%d", "%d"], ",")
    return path


def sample(seed):
    """Lasts 0.4 s, to the ms."""
    events = noise(300, (30, 20), 400_000, seed)
    events["t"][[0, -1]] = 0, 399_001
    return events


def write_classes(root, count, write=write_dat, ending=".dat", first_seed=0):
    for number in range(2 * count):
        write(root / "ab"[number % 2] / f"{number}{ending}", sample(first_seed + number))
    return root


@pytest.fixture
def train(crest_command, tmp_path):
    def run(data, *options, fails=False):
        sets = [f"--set={setting}" for setting in (*SMALL, "dataset=folder")]
        arguments = ["ncars-quick", "--data", data, "--out", tmp_path / "run", *sets, *options]
        return crest_command("train", *arguments, fails=fails)

    return run


@pytest.mark.parametrize(("unit", "scale", "decimals"), [("s", 10**6, 3), ("ms", 1000, 1)])
def test_a_unit_given_to_train_serves_eval_too(
    crest_command, train, tmp_path, unit, scale, decimals
):
    def write(path, events):
        events["t"][1:-1] -= events["t"][1:-1] % 1000
        events["t"][-1] = 399_000 if unit == "s" else 399_500
        write_csv(path, events, scale, decimals)

    data = write_classes(tmp_path / "train", 10, write, ".csv")
    assert "--time-unit" in train(data, "--columns=txyp", fails=True)
    train(data, "--columns=txyp", "--time-unit", unit)
    assert crest.load(tmp_path / "run").prediction["period"] == 400_000

    other = write_classes(tmp_path / "other", 2, write, ".csv", first_seed=50)
    assert "4 samples" in crest_command("eval", tmp_path / "run", "--data", other)
    options = ["--out", tmp_path / "a.npy", "--columns=txyp", "--time-unit", unit]
    crest_command("predict", tmp_path / "run", other / "a/0.csv", *options)
    assert np.load(tmp_path / "a.npy")["t"].tolist() == [399_000 if unit == "s" else 399_500]


@pytest.mark.parametrize(("unit", "scale", "decimals"), [("s", 10**6, 6), ("µs", 1, 0)])
def test_every_command_says_which_unit_it_took(
    crest_command, train, tmp_path, unit, scale, decimals
):
    write = lambda path, events: write_csv(path, events, scale, decimals)  # noqa: E731
    data, run = write_classes(tmp_path / "train", 10, write, ".csv"), tmp_path / "run"
    other = write_classes(tmp_path / "other", 2, write, ".csv", first_seed=50)
    note = f"0.csv states no time unit; read as {unit} it lasts 399.00 ms"
    train(data, "--columns=txyp")
    assert note in crest_command.errors
    assert json.loads(crest_command("eval", run, "--data", other, "--json"))["samples"] == 4
    assert note in crest_command.errors
    for command in (["predict", run, "--out", tmp_path / "a.csv", "--overwrite"], ["view"]):
        arguments = [*command, other / "a/0.csv", "--columns=txyp"]
        assert note in crest_command(*arguments)
        assert "time unit" not in crest_command(*arguments, "--time-unit", unit.replace("µ", "u"))


@pytest.mark.parametrize(("training", "validation"), [("train", "val"), ("Training", "validation")])
def test_a_classifiers_validation_folder_is_used(
    crest_command, train, tmp_path, training, validation
):
    write_classes(tmp_path / "data" / training, 8)
    write_classes(tmp_path / "data" / validation, 4, first_seed=50)
    (tmp_path / "data" / validation / "a/0.dat").unlink()
    train(tmp_path / "data")
    evaluate = ["eval", tmp_path / "run", "--data", tmp_path / "data", "--json", "--split"]
    on_val, on_train = (json.loads(crest_command(*evaluate, split)) for split in ("val", "train"))
    assert (on_val["samples"], on_train["samples"]) == (7, 16)
    (epoch,) = json.loads((tmp_path / "run/run.json").read_text())["history"]
    assert epoch["val_accuracy"] == on_val["accuracy"]
    assert round(7 * epoch["val_accuracy"], 9) in range(1, 7)


def test_recordings_that_were_trained_on_are_no_test(crest_command, train, tmp_path):
    data = write_classes(tmp_path / "data", 10)
    train(data)
    evaluate = ["eval", tmp_path / "run", "--data"]
    mixed = write_classes(tmp_path / "mixed", 5, first_seed=50)
    assert "10 samples of the test split" in crest_command(*evaluate, mixed)
    shutil.copy(data / "a/0.dat", mixed / "b/renamed.dat")
    assert "no test" in crest_command(*evaluate, mixed, fails=True)
    (data / "a/0.dat").unlink()
    assert "no test" in crest_command(*evaluate, data, fails=True)
    write_dat(data / "a/new.dat", sample(99))
    assert "no test" in crest_command(*evaluate, data, fails=True)


@pytest.mark.parametrize(("row", "time"), [(-1, 60_000_000), (0, 0), (150, 70_000_000)])
def test_one_stray_timestamp_does_not_stretch_the_window(train, tmp_path, row, time):
    data, events = write_classes(tmp_path / "data", 40), sample(7)
    events["t"] += 20_000_000
    write_dat(data / "b/7.dat", events)
    train(data)
    assert crest.load(tmp_path / "run").prediction["period"] == 400_000
    events["t"][row] = time
    write_dat(data / "b/7.dat", events)
    assert "b/7.dat has a stray timestamp" in train(data, "--overwrite", fails=True)


def test_a_number_of_classes_is_used_or_refused(train, tmp_path):
    data = write_classes(tmp_path / "data", 10)
    message = train(data, "--set=model.num_classes=5", fails=True)
    assert "model.num_classes is 5, but the data gives 2" in message
    message = train(data, "--set=model.in_channels=5", fails=True)
    assert "model.in_channels is 5, but the data gives 3" in message
    train(data, "--set=model.num_classes=2")
    assert crest.load(tmp_path / "run").head.conv.out_channels == 2
