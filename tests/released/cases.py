"""What version 0.1 was asked, and today's code is asked again. It runs on both."""

import inspect
from importlib import import_module
from typing import NamedTuple

import torch
from snntorch import Leaky, SpikingNeuron
from spikingjelly.activation_based import functional, neuron
from torch import nn
from torch.utils._pytree import tree_leaves

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode


class Run(NamedTuple):
    """A training run. Paths are relative to the unpacked fixtures."""

    recipe: str
    data: str
    recording: str
    settings: str
    stop_after: int = 0  # epochs; 0 leaves no checkpoint

    def training(self, out):
        settings = [f"--set={setting}" for setting in ["precision=float32", *self.settings.split()]]
        files = [f"recipes/{self.recipe}.toml", "--data", self.data, "--out", out]
        return ["train", *files, *settings, "--accelerator=cpu"]


# Another CPU rounds otherwise, and rounding can flip a level. Where answers are compared in
# float32, neurons therefore have 20 steps, at which a level is no larger than the rounding.
_FINE = "model.steps=20"
_CROPS = "batch_size=8 model.widths=[4,8] mestor.output_size=12 learning_rate=0.03"
_GEN1 = (
    "schedule=one-cycle epochs=70 frozen_norm_epochs=2 batch_size=3 learning_rate=0.02 "
    "model.name=yolo-convnet model.widths=[8,8,12,16] model.neck=16 model.levels=[8] "
    "model.coarsest=8 mestor.output_size=[30,38] mestor.n_time_bins=3 augment.mosaic=0.1"
)
_DRONES = 'frozen_norm_epochs=1 batch_size=2 learning_rate=0.04 model.widths=[4,8] features.axes=""'
RUNS = {
    "classifier": Run("own", "data/crops", "data/long.dat", ""),
    "lif": Run("own", "data/crops", "data/crops/test/tall/0.dat", "model.neuron=lif model.steps=2"),
    "detector": Run("gen1", "data/gen1", "data/gen1/test/0_td.dat", _GEN1),
    "jaer": Run("own", "data/jaer", "data/jaer/test/tall/0.aedat", f"{_FINE} augment.drop=0.2", 27),
    "cars": Run(
        "ncars",
        "data/ncars",
        "data/ncars/n-cars_test/cars/0.dat",
        f"{_FINE} {_CROPS} epochs=20 validation_share=0.3",
        17,
    ),
    "streets": Run("gen1", "data/gen1", "data/gen1/test/0_td.dat", f"{_FINE} {_GEN1}", 67),
    "coco": Run(
        "boxes",
        "data/coco",
        "data/coco/test/0.dat",
        f"{_FINE} epochs=70 frozen_norm_epochs=1 batch_size=4 learning_rate=0.03 "
        "model.width=0.05 model.levels=[8] model.coarsest=8 mestor.output_size=[30,38]",
        68,
    ),
    "drones": Run(
        "evuav", "data/evuav", "data/evuav/test/0.npz", f"{_FINE} {_DRONES} epochs=70", 68
    ),
}
STOPPED = [name for name, run in RUNS.items() if run.stop_after]
BUNDLED = {
    "ncars": "data/ncars/n-cars_test/cars/1.dat",
    "evuav": "data/evuav/test/0.npz",
    "evuav-boxes": "data/evuav/test/0.npz",
}
# Each file that the commands score and predict with, and its run.
SCORED = {
    **{f"runs/{name}": name for name in ("classifier", "lif", "jaer", "streets", "drones")},
    "exports/classifier.onnx": "classifier",
    "exports/detector.onnx": "detector",
}

PUBLIC_NAMES = {
    "": "FSN FSN.spikes MESTOR MESTOR.__call__ MESTOR.batch convert spiking profile FiringRate "
    "st_iou_loss STIoULoss STIoULoss.forward stc_loss dense_stc_loss STCLoss STCLoss.forward "
    "read_events create_model load",
    ".spikingjelly": "FSNode Conjoint",
    ".snntorch": "FewSpike conjoint",
    ".datasets": "NCARS ClassFolders Gen1 NeRDD BoxFolders EVUAV EVUAVBoxes ComposedStreets "
    "MovingShapes",
    ".metrics": "mean_average_precision EventScores EventScores.update events_to_boxes "
    "boxes_to_events",
    ".export": "export quantised",
    ".neurobench": "SpikingModel",
}


def parameters_of(module, name):
    """The name, kind and default of each parameter of a public name."""
    function = import_module(f"crest_plugin{module}")
    for part in name.split("."):
        function = getattr(function, part)
    parameters = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, repr(each.default)] for each in parameters]


def options_of(command):
    """A command's arguments in order, and its options."""
    words = [word for parameter in command.params for word in parameter.opts]
    options = [word for word in words if word.startswith("-")]
    return {"arguments": len(words) - len(options), "options": options}


def _layers(make_neuron):
    return nn.Sequential(nn.Linear(6, 8), make_neuron(), nn.Linear(8, 3), make_neuron())


def _leaky():
    return Leaky(0.9, init_hidden=True)


def users_network(name, sample, upgraded=False):
    """A user's network on [B, 6]. A converted one is calibrated on ``sample``, if there is one.

    ``upgraded`` takes the changelog's step for neurons that now have memory.
    """
    no_decay, no_memory = ({"decay": 0}, {"memory": False}) if upgraded else ({}, {})
    neurons = {
        "fsn": lambda: crest.FSN(4, 1.5),
        "fsn-learnt": lambda: crest.FSN(learn_alpha=True, rule="bp"),
        "fsnode": lambda: FSNode(store_v_seq=True),
        "fsnode-learnt": lambda: FSNode(step_mode="m", learn_alpha=True, **no_decay),
        "fewspike": lambda: FewSpike(0.9, init_hidden=True, **no_decay),
        "fewspike-learnt": lambda: FewSpike(init_hidden=True, learn_alpha=True),
    }
    if name in neurons:
        return _layers(neurons[name])
    if name == "converted-relu":
        return crest.convert(_layers(nn.ReLU), sample, learn_alpha=True)
    host = {"converted-lifnode": neuron.LIFNode, "converted-leaky": _leaky}[name]
    return crest.convert(_layers(host), sample, **no_memory)


USERS_NETWORKS = (
    "fsn fsn-learnt fsnode fsnode-learnt fewspike fewspike-learnt "
    "converted-relu converted-lifnode converted-leaky"
).split()


def in_float64(network, *inputs):
    """The outputs, and the gradients of their sum, at a precision where no level flips."""
    network.double().zero_grad()
    for module in network.modules():
        if isinstance(module, neuron.BaseNode):
            functional.reset_net(module)
        if isinstance(module, SpikingNeuron):
            module.reset_mem()
    outputs = tree_leaves(network(*(x.double() if x.is_floating_point() else x for x in inputs)))
    if outputs[0].requires_grad:
        outputs[0].sum().backward()
    gradients = [weight.grad.norm() for weight in network.parameters() if weight.grad is not None]
    return [output.detach() for output in outputs], torch.tensor(gradients)


def best_box(model, output, sample):
    (boxes,) = model.boxes(output, sample.shape[2:])
    return {name: boxes[name][0].item() for name in boxes.dtype.names}


def input_of(model, recording, **options):
    """A batch of one, by a loaded model's own transform. Of a large frame, only a corner."""
    sample = torch.from_numpy(model.transform(crest.read_events(recording, **options)))
    return sample[None, :, :48, :40] if sample.ndim == 3 else sample
