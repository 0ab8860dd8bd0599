import re
import runpy
import sys

import numpy as np
import pytest
from scipy.io import wavfile

import crest_plugin as crest
from tests.recordings import noise
from tests.workflows.toys import rectangles

VOC = (
    "<annotation><size><width>{}</width><height>{}</height></size><object><name>person</name>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    "</annotation>"
)


@pytest.fixture
def script(pytestconfig, monkeypatch, capsys, tmp_path):
    """Runs an example in an empty folder, and gives what it prints."""
    (tmp_path / "out").mkdir()
    monkeypatch.chdir(tmp_path / "out")

    def run(name, *arguments):
        path = str(pytestconfig.rootpath / "examples" / name)
        monkeypatch.setattr(sys, "argv", [path, *map(str, arguments)])
        runpy.run_path(path, run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture(params=["spikingjelly", "snntorch"])
def example(request, script):
    """Runs a host's example on a folder, and gives its accuracy."""
    name = f"{request.param}_nmnist.py"
    return lambda root, epochs: accuracy_in(script(name, root, "--epochs", epochs))


def accuracy_in(output):
    """In per cent."""
    return float(re.search(r"on real spikes: ([\d.]+)%", output)[1])


def map50_in(output, split):
    return float(re.search(rf"{split}: mAP50 ([\d.]+)", output)[1])


def write_digit(path, digit, seed):
    """Noise, and a patch whose place tells the digit, in N-MNIST's five bytes an event."""
    patch = noise(600, (5, 10), 300_000, seed)
    patch["x"] += 2 + 6 * (digit % 5)
    patch["y"] += 4 + 15 * (digit // 5)
    events = np.sort(np.concatenate([patch, noise(200, (34, 34), 300_000, seed)]), order="t")
    x, y, t, p = (events[name].astype(np.int64) for name in "xytp")
    records = np.column_stack([x, y, p << 7 | t >> 16, t >> 8 & 255, t & 255])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(records.astype(np.uint8).tobytes())


@pytest.fixture
def made_up_digits(tmp_path):
    for index in range(100):
        digit = index % 10
        write_digit(tmp_path / f"Train/{digit}/{index}.bin", digit, seed=index)
    for index in range(20):
        digit = index % 10
        shown = digit + 1 if index < 5 else digit  # a quarter is filed under the wrong digit
        write_digit(tmp_path / f"Test/{digit}/{index}.bin", shown, seed=100 + index)
    return tmp_path


def test_example_learns_made_up_digits_and_scores_the_test_split(example, made_up_digits):
    assert example(made_up_digits, epochs=20) == 75


def test_example_learns_real_digits(example, real_data):
    assert example(real_data / "n-mnist", epochs=4) >= 85


@pytest.mark.parametrize("name", ["snntorch_tutorial.py", "spikingjelly_gesture_net.py"])
def test_a_hosts_pipeline_learns_made_up_digits_on_merged_steps(name, script, made_up_digits):
    assert 50 <= accuracy_in(script(name, made_up_digits, "--epochs=25", "--merge-steps=15")) <= 75


def test_pairs_of_made_up_words_are_named_in_order(script, tmp_path):
    seconds = np.arange(2400) / 8000
    for digit in range(10):
        for take in (0, 5, 6):
            tone = np.sin(2 * np.pi * (300 + 330 * digit + take) * seconds) * np.hanning(2400)
            wavfile.write(tmp_path / f"{digit}_tone_{take}.wav", 8000, np.int16(9000 * tone))
    # Without their order, at most 55% of the pairs can be named.
    assert accuracy_in(script("spoken_digits.py", tmp_path, "--updates=60")) > 90


def test_own_network_takes_twenty_lines_and_exports_what_it_learnt(
    script, made_up_digits, pytestconfig
):
    assert len((pytestconfig.rootpath / "examples/own_network.py").read_text().splitlines()) <= 20
    output = script("own_network.py", made_up_digits)
    assert accuracy_in(output) == 75
    assert output.endswith("0.bin shows 1\n")  # the first is filed under the wrong digit
    assert crest.evaluate("digits.onnx", made_up_digits)["accuracy"] == 0.75


def test_own_network_learns_real_digits(script, real_data):
    assert accuracy_in(script("own_network.py", real_data / "n-mnist")) >= 85


def test_fine_tuning_finds_made_up_people(script, tmp_path):
    size = (64, 48)
    for seed, (split, count) in enumerate({"train": 16, "val": 2, "test": 4}.items()):
        folder = tmp_path / "pedro" / split
        folder.mkdir(parents=True)
        for index, (events, label) in enumerate(rectangles(count, seed, size, classes=1)):
            np.save(folder / f"{split}{index}.npy", events)
            (folder / f"{split}{index}.xml").write_text(
                VOC.format(*size, *label["boxes"][0].tolist())
            )
    assert map50_in(script("fine_tune_pedro.py", tmp_path / "pedro", 25), "test") > 0.7
    assert crest.load("people.safetensors").sensor_size == size


def test_fine_tuning_fits_the_real_people_that_it_is_shown(script, real_data):
    assert map50_in(script("fine_tune_pedro.py", real_data / "pedro", 30), "train") > 0.1
    assert crest.load("people.safetensors").classes == ["person"]
