"""Users' networks through fit, save, load, evaluate, predict and export."""

import copy
import pickle

import numpy as np
import pytest
import snntorch as snn
import tonic
import torch
import torchvision
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from spikingjelly.activation_based import functional
from torch import nn

import crest_plugin as crest
from crest_plugin.export import export
from tests.workflows import toys
from tests.workflows.toys import QUICKLY, SIZE, T, assert_predicts_by, bars, refusal, round_trip

TRAIN, TEST, MESTOR = bars(48), bars(12, seed=1), crest.MESTOR(SIZE)


def multi_step(network, frames):
    functional.reset_net(network)
    return network(frames[:, None]).mean(0)


def single_step(network, frames):
    functional.reset_net(network)
    return sum(network(frame[None]) for frame in frames) / len(frames)


def stepped(network, frames):
    for module in network.modules():
        if isinstance(module, snn.Leaky):
            module.reset_mem()
    return sum(network(frame[None])[0] for frame in frames) / len(frames)


def time_first(network, frames):
    return network(frames[:, None])[0].mean(0)


def at_once(network, frames):
    return network(frames[None])


# Each network, its layout, the steps if its spikes are counted, and a pass of one sample by hand.
OVER_TIME = {
    "multi-step": (lambda: toys.jelly("m"), "time", T, multi_step),
    "voting": (lambda: toys.jelly("m", votes=5), "time", T, multi_step),
    "single-step": (lambda: toys.jelly("s"), "steps", T, single_step),
    "FSNode": (toys.jelly_fsn, "time", 1, multi_step),
    "converted multi-step": (lambda: crest.convert(toys.jelly("m")), "time", T, multi_step),
    "looping": (toys.Looping, "time", T, time_first),
    "batch first": (
        lambda: toys.Looping(time_axis=1),
        "batch",
        T,
        lambda network, frames: network(frames[None])[0].mean(1),
    ),
    "list of steps": (toys.Listing, "time", T, lambda n, x: sum(n(x[:, None])) / len(x)),
    "FewSpike": (toys.looping_few_spikes, "time", T, time_first),
    "converted loop": (lambda: crest.convert(toys.Looping()), "time", T, time_first),
    "init_hidden": (toys.stepped, "steps", T, stepped),
    "lazy": (lambda: toys.stepped(nn.LazyLinear(24)), "steps", T, stepped),
    "mlp": (toys.mlp, "batch", 1, at_once),
    "time as channels": (
        lambda: toys.convnet(8),
        "channels",
        1,
        lambda n, x: n(x.flatten(0, 1)[None]),
    ),
}


@pytest.mark.parametrize("name", OVER_TIME)
def test_a_network_over_time_learns_and_is_run_as_its_own_loop_would(name, tmp_path):
    build, layout, scale, by_hand = OVER_TIME[name]
    transform, network = toys.to_frame(), build()
    model = crest.fit(network, TRAIN, transform, **QUICKLY)
    assert model.network is network
    assert model.feeding.layout == layout
    loaded = round_trip(model, build, TEST, tmp_path)

    def scores_of(events):
        return scale * by_hand(network, torch.from_numpy(transform(events)).float())

    assert_predicts_by(loaded, scores_of, TEST[:3])
    on_spikes = crest.evaluate(loaded, TEST, spiking=True)
    assert on_spikes["accuracy"] >= 0.9
    assert 0 < on_spikes["firing_rate"] < 1
    assert on_spikes["energy_mj"] > 0


def test_potentials_and_spike_counts_are_not_scaled_as_rates_are():
    class Potentials(toys.Looping):
        def forward(self, x):
            return super().forward(x)[1]

    class Counts(toys.Looping):
        def forward(self, x):
            return super().forward(x)[0].sum(0)

    for network, mean in ((Potentials(), lambda y: y.mean(0)), (Counts(), lambda y: y)):
        network.eval().transform = transform = toys.to_frame()

        def scores_of(events, network=network, mean=mean, transform=transform):
            return mean(network(torch.from_numpy(transform(events)).float()[:, None]))

        assert_predicts_by(network, scores_of, TEST[:2])


def test_lif_neurons_are_shown_a_still_frame_several_times():
    transform = tonic.transforms.ToImage(SIZE)
    frames = [(transform(events), label) for events, label in TRAIN]
    for data, given, steps in ((TRAIN, transform, None), (frames, None, None), (frames, None, 6)):
        network = toys.jelly("m")
        model = crest.fit(network, data, given, time_steps=steps, **QUICKLY | {"epochs": 1})
        still = torch.from_numpy(frames[0][0]).float()
        expected = (steps or 4) * multi_step(network, torch.stack([still] * (steps or 4)))
        torch.testing.assert_close(model.outputs(still[None]), expected)


@pytest.mark.parametrize("build", [toys.tied, toys.mlp])
def test_a_users_network_exports_without_an_example(build, tmp_path):
    model = round_trip(crest.fit(build(), TRAIN, MESTOR, **QUICKLY), build, TEST, tmp_path)
    export(model, tmp_path / "model.onnx")
    exported = crest.load(tmp_path / "model.onnx")
    assert crest.evaluate(exported, TEST)["accuracy"] >= 0.9
    assert crest.predict(exported, TEST[1][0])["class_id"] == 1


def test_a_converted_resnet_trains_and_keeps_its_calibration(tmp_path):
    def build(sample=None):
        resnet = torchvision.models.resnet18(num_classes=3)
        resnet.layer2 = resnet.layer3 = resnet.layer4 = nn.Identity()  # for speed
        resnet.fc = nn.Linear(64, 3)
        return crest.convert(resnet, sample)

    frames = torch.from_numpy(np.stack([MESTOR(events) for events, _ in TRAIN]))
    model = crest.fit(build(frames), TRAIN, MESTOR, **QUICKLY)
    loaded = round_trip(model, build, TEST, tmp_path)
    torch.testing.assert_close(loaded(frames), model(frames))
    assert crest.evaluate(loaded, TEST, spiking=True)["accuracy"] >= 0.9


def test_after_few_steps_batch_norm_has_the_datas_statistics():
    network = toys.convnet(8)
    settings = QUICKLY | {"epochs": 1, "batch_size": 16, "validation_share": 0}
    crest.fit(network, TRAIN, toys.to_frame(), **settings)
    frames = np.stack([toys.to_frame()(events) for events, _ in TRAIN])
    currents = network[0](torch.from_numpy(frames).float().flatten(1, 2))
    torch.testing.assert_close(network[1].running_mean, currents.mean((0, 2, 3)))
    torch.testing.assert_close(network[1].running_var, currents.var((0, 2, 3)), rtol=0.05, atol=0)
    assert network[1].momentum == 0.1


def test_a_module_from_a_users_own_loop_is_scored_saved_and_run(tmp_path):
    network, transform = toys.jelly("m"), toys.to_frame()
    frames = torch.from_numpy(np.stack([transform(events) for events, _ in TRAIN], 1)).float()
    optimizer = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(25):
        functional.reset_net(network)  # the last step's potentials stay behind
        optimizer.zero_grad()
        labels = torch.tensor([label for _, label in TRAIN])
        nn.functional.cross_entropy(network(frames).sum(0), labels).backward()
        optimizer.step()
    assert crest.evaluate(network, TEST, True, transform=transform)["accuracy"] == 1
    assert crest.evaluate(network, toys.Bars(9, 1, transform))["class_accuracy"]["right"] == 1
    assert crest.predict(network, TEST[2][0], transform=transform)["class_id"] == 2
    assert network.training
    assert "pass transform=" in refusal(crest.predict, network, TEST[2][0])
    network.transform, network.classes = transform, ["a", "b", "c"]
    assert round_trip(network, lambda: toys.jelly("m"), TEST, tmp_path).classes == ["a", "b", "c"]


@pytest.fixture(scope="module")
def trained():
    torch.manual_seed(0)
    return crest.fit(toys.convnet(), toys.Bars(), MESTOR, **QUICKLY)


@pytest.mark.parametrize(
    "changed",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: torch.compile(model, backend="eager"),
        lambda model: copy.deepcopy(model).to(torch.float64).to("cpu", torch.float32),
        crest.convert,
    ],
)
@pytest.mark.filterwarnings("ignore:convert found no neuron")
def test_a_trained_model_keeps_all_that_it_knows(trained, changed, tmp_path):
    other, frames = changed(trained), torch.rand(2, 3, 8, 12)
    torch.testing.assert_close(other(frames), trained(frames))
    assert round_trip(other, toys.convnet, TEST, tmp_path).classes == toys.Bars.classes
    assert crest.predict(other, TEST[0][0]) == crest.predict(trained, TEST[0][0])


def test_a_trained_model_runs_on_spikes_and_is_profiled_as_its_network_is(trained):
    frames = torch.rand(2, 3, 8, 12)
    assert crest.profile(trained, frames) == crest.profile(trained.network, frames)
    with crest.spiking(trained):
        on_spikes = trained(frames)
    torch.testing.assert_close(on_spikes, trained(frames))
    assert list(trained.state_dict()) == list(trained.network.state_dict())


def test_converting_a_trained_lif_model_keeps_its_transform(tmp_path):
    lif = crest.fit(toys.Looping(), TRAIN, toys.to_frame(), **QUICKLY)
    tuned = crest.fit(crest.convert(lif), TRAIN, **QUICKLY)
    assert isinstance(lif.lif1, snn.Leaky)
    assert isinstance(tuned.lif1, crest.FSN)
    round_trip(tuned, lambda: crest.convert(toys.Looping()), TEST, tmp_path)


def test_lightnings_loggers_and_callbacks_see_each_epoch(tmp_path):
    logger, best = CSVLogger(tmp_path), ModelCheckpoint(tmp_path / "best", monitor="val_accuracy")
    callbacks = [EarlyStopping("val_accuracy", mode="max", patience=2), best]
    settings = QUICKLY | {"epochs": 40, "logger": logger, "callbacks": callbacks}
    model = crest.fit(toys.mlp(), TRAIN, MESTOR, **settings)
    accuracies = [epoch["val_accuracy"] for epoch in model.history]
    assert len(accuracies) == np.argmax(accuracies) + 3
    logged = np.genfromtxt(f"{logger.log_dir}/metrics.csv", delimiter=",", names=True)
    np.testing.assert_allclose(logged["val_accuracy"], accuracies, rtol=1e-6)
    assert best.best_model_score == pytest.approx(min(accuracies))
    assert torch.load(best.best_model_path)["state_dict"]


def test_a_network_that_does_not_fit_is_refused_before_training():
    assert "takes no batch" in refusal(crest.fit, toys.convnet(5), TRAIN, MESTOR)
    assert "widen its last layer" in refusal(crest.fit, toys.mlp(2), TRAIN, MESTOR)
    assert "nn.Module" in refusal(crest.fit, toys.Looping, TRAIN, MESTOR)
    assert "no such key" in refusal(crest.fit, toys.mlp(), TRAIN, MESTOR, lr=0.1)
    assert "no weights" in refusal(crest.fit, toys.tied().requires_grad_(False), TRAIN, MESTOR)
    wrong = {"transform": toys.to_frame(), "layout": "batch"}
    assert "changes another's" in refusal(crest.fit, toys.Looping(), TRAIN, **wrong)


@pytest.mark.parametrize("name", ["network", "transform", "history"])
def test_a_layer_may_be_called_as_an_attribute_of_the_trained_model_is(name):
    network = nn.Sequential()
    network.add_module(name, nn.Sequential(*toys.convnet()[:2], nn.ReLU(), *toys.convnet()[3:]))
    samples = toys.bars(24)
    model = crest.fit(network, samples, crest.MESTOR(toys.SIZE), **QUICKLY)
    assert model.get_buffer(f"{name}.1.running_mean") is network[0][1].running_mean
    converted = crest.convert(model, torch.rand(4, 3, 8, 12))
    assert isinstance(converted.network[0][2], crest.FSN)
    assert crest.evaluate(converted, samples, spiking=True)["spikes"] > 0
