"""Networks that remember learn the order of things, which the same frames hide from others."""

from functools import partial

import numpy as np
import pytest
import tonic
import torch
from torch import nn

import crest_plugin as crest
from crest_plugin.export import export
from crest_plugin.models.probing import find_feeding
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from crest_plugin.training.recipe import read_recipe
from tests.recordings import noise
from tests.workflows.toys import QUICKLY, SIZE, TONICS_DTYPE, rectangles, refusal, round_trip

SEQUENCE = crest.MESTOR(SIZE, n_frames=4, channels=["S"])
FEATURES = 3 * 8 * 12


def two_flashes(count, seed=0, span=lambda index: 10_000):
    """A tall bar and then a wide one, or the same two in the other order."""
    samples = []
    for index in range(count):
        label, pair = index % 2, index // 2
        bars = [noise(150, size, span(pair), 1000 * seed + pair) for size in ((2, 8), (12, 2))]
        for bar in bars:
            bar["t"][[0, -1]] = 1, span(pair) - 1
        bars[label]["t"] += span(pair)
        events = np.concatenate([bars[1 - label], bars[label]])
        samples.append((events.astype(TONICS_DTYPE), label))
    return samples


TRAIN, TEST = two_flashes(48), two_flashes(16, seed=1)


def fitted(network, transform=SEQUENCE, train=TRAIN, **settings):
    return crest.fit(network, train, transform, validation_share=0, **QUICKLY | settings)


def perceptron(neuron, *last):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(FEATURES, 32), neuron(), nn.Linear(32, 2), *last)


def merged_leaky():
    neuron = partial(FewSpike, beta=0.95, init_hidden=True, merge_steps=2)
    return perceptron(neuron, neuron(output=True))


MERGED = tonic.transforms.Compose(
    [crest.MESTOR(SIZE, n_frames=8, channels=["S"]), crest.MergeSteps(2)]
)
NETWORKS = {
    "single steps": (lambda: perceptron(partial(crest.FSN, decay=0.8)), SEQUENCE, "steps"),
    "a sequence": (
        lambda: perceptron(partial(crest.FSN, decay=0.8, step_mode="m")),
        SEQUENCE,
        "time",
    ),
    "FSNode": (
        lambda: perceptron(partial(FSNode, tau=4.0, decay_input=False, step_mode="m")),
        SEQUENCE,
        "time",
    ),
    "merged": (merged_leaky, MERGED, "steps"),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_users_networks_learn_the_order(name, tmp_path):
    build, transform, layout = NETWORKS[name]
    model = fitted(build(), transform, epochs=8)
    assert model.feeding.layout == layout
    assert model.feeding.counted_steps == (8 if name == "merged" else None)
    loaded = round_trip(model, build, TEST, tmp_path)
    first, _, again = (crest.predict(loaded, TEST[index][0]) for index in (0, 1, 0))
    assert first == again


def test_without_memory_the_same_frames_tell_nothing():
    model = fitted(perceptron(crest.FSN), layout="steps", epochs=8)
    assert crest.evaluate(model, TEST)["accuracy"] == 0.5


class BatchFirst(nn.Module):
    """Scores for each step of ``[B, T, features]``, from a neuron that never fires at first."""

    def __init__(self, step_mode):
        super().__init__()
        self.layers = perceptron(partial(crest.FSN, decay=0.8, step_mode=step_mode))
        nn.init.constant_(self.layers[0].bias, -100)

    def forward(self, x):
        return self.layers(x.flatten(2).transpose(0, 1)).transpose(0, 1)


def test_the_batch_is_not_taken_for_time_where_no_gradient_shows_it():
    feeding = find_feeding(BatchFirst("m"), torch.rand(4, 3, 8, 12), True, 1)
    assert (feeding.layout, feeding.output_time_axis) == ("batch", 1)


def test_a_single_step_neuron_is_not_given_all_time_at_once():
    class Whole(BatchFirst):
        def forward(self, x):
            return super().forward(x).mean(1)

    assert 'step_mode="m"' in refusal(fitted, Whole("s"))


@pytest.mark.parametrize("neuron", ["fsn", "lif"])
def test_our_networks_learn_the_order(neuron, tmp_path):
    model = fitted({"name": "convnet", "widths": [8, 16], "decay": 0.9, "neuron": neuron}, epochs=8)
    assert model.in_channels == 3
    loaded = round_trip(model, None, TEST, tmp_path)
    on_spikes = crest.evaluate(loaded, TEST, spiking=True)
    assert on_spikes["accuracy"] == crest.evaluate(model, TEST)["accuracy"]


def test_an_exported_network_takes_any_number_of_sequences(tmp_path):
    model = fitted({"name": "convnet", "widths": [8], "decay": 0.9}, epochs=1)
    export(model, tmp_path / "model.onnx")
    sequences = torch.from_numpy(np.stack([SEQUENCE(events) for events, _ in TEST[:5]]))
    exported = crest.load(tmp_path / "model.onnx")
    torch.testing.assert_close(exported.outputs(sequences), model(sequences), atol=0.01, rtol=0)


@pytest.mark.parametrize("name", ["convnet", "cspdarknet-tiny", "densenet121-16", "shufflenetv2"])
def test_one_pass_equals_a_loop_over_the_steps(name):
    options = {"widths": [4, 8]} if name == "convnet" else {"width": 0.1}
    network = crest.create_model(name, decay=0.9, **options).double()
    sequences = torch.rand(2, 3, 3, 16, 16, dtype=torch.float64)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0  # so that the neurons are in range in evaluation too
    network(sequences)
    scores = network.eval()(sequences)
    assert not torch.allclose(scores, network(sequences.flip(1)))

    stepped = crest.create_model(name, **options).double().eval()
    stepped.load_state_dict(network.state_dict(), strict=False)
    for path, unrolled in network.named_modules():
        if hasattr(unrolled, "node"):
            assert len(set(unrolled.node.decay.tolist())) > 1
            stepped.set_submodule(path, unrolled.node)
            unrolled.node.step_mode = "s"
    torch.testing.assert_close(scores, sum(map(stepped, sequences.unbind(1))) / 3)


def test_clips_of_many_lengths_from_files(tmp_path):
    for index, (events, label) in enumerate(two_flashes(48, span=lambda i: 8000 + 2000 * (i % 3))):
        (folder := tmp_path / "train" / str(label)).mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{index}.npy", events)
    network = {"name": "convnet", "widths": [8, 16], "decay": 0.9}
    model = fitted(network, crest.MESTOR(SIZE, time_window=4000), tmp_path, epochs=8)
    assert (model.frame_shape, model.feeding.most_steps) == ((6, 3, 8, 12), None)
    round_trip(model, None, two_flashes(16, 1, lambda i: 8000 + 3000 * (i % 3)), tmp_path)


def test_the_gestures_recipe_reads_dvs_gestures_layout(tmp_path):
    for index, (events, label) in enumerate(TRAIN[:16]):
        folder = tmp_path / "ibmGestureTrain" / f"user{index // 2 + 1:02}_led"
        folder.mkdir(parents=True, exist_ok=True)
        rows = [events["x"] * 10, events["y"] * 10, events["p"], events["t"] / 1000]
        np.save(folder / f"{label}.npy", np.column_stack(rows))
    recipe = read_recipe("gestures", ["dataset=dvsgesture", "model.widths=[4]", "epochs=1"])
    assert (recipe.augment.flip, recipe.augment.reverse) == (False, 0)
    model = crest.fit(None, tmp_path, recipe=recipe, verbose=False)
    assert (model.frame_shape, len(model.classes)) == ((16, 5, 64, 64), 11)
    assert model.network.reads_sequences


def test_refusals():
    still = crest.MESTOR(SIZE)
    assert "give MESTOR n_frames" in refusal(fitted, {"name": "convnet", "decay": 0.9}, still)
    network = crest.create_model("convnet", decay=0.9)
    assert "[B, T, C, H, W]" in refusal(network, torch.rand(2, 3, 8, 8))
    assert "only classifiers" in refusal(crest.create_model, "yolo-convnet", decay=0.9)
    assert "one MESTOR frame" in refusal(fitted, "yolo-convnet", SEQUENCE, rectangles(4))
    assert "below 1" in refusal(crest.create_model, "convnet", decay=1)
    assert "with a decay" in refusal(crest.create_model, "convnet", decay=0.9, neuron="relu")


def test_merging_a_trained_models_steps_merges_its_frames_too():
    leaky = partial(FewSpike, beta=0.95, init_hidden=True)
    frames = crest.MESTOR(SIZE, n_frames=8, channels=["S"])
    model = fitted(perceptron(leaky, leaky(output=True)), frames, epochs=8)
    merged = crest.convert(model, merge_steps=2)
    events, _ = TEST[0]
    expected = frames(events).reshape(4, 2, 3, 8, 12).mean(1)
    np.testing.assert_allclose(merged.preprocessing(events), expected)
    assert model.transform == frames
    assert crest.evaluate(merged, TEST)["accuracy"] == 1
    with pytest.warns(UserWarning, match="no neuron"):
        again = crest.convert(merged, merge_steps=2)
    assert again.frame_shape == merged.frame_shape == (4, 3, 8, 12)
