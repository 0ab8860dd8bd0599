"""Models by other people: the hosts' zoos, torchvision's, and snnTorch's tutorial architectures."""

import snntorch as snn
import torch
from snntorch import utils
from spikingjelly.activation_based import functional, neuron
from spikingjelly.activation_based.model import (
    parametric_lif_net,
    sew_resnet,
    spikformer,
    spiking_resnet,
    spiking_vgg,
)
from torch import nn
from torchvision import models

import crest_plugin as crest


class ExplicitStateNet(nn.Module):
    """The perceptron of tutorial 5, which passes its potentials by hand."""

    def __init__(self, neuron_class, time_steps=3):
        super().__init__()
        self.time_steps = time_steps
        self.fc1, self.lif1 = nn.Linear(784, 100), neuron_class(beta=0.95)
        self.fc2, self.lif2 = nn.Linear(100, 10), neuron_class(beta=0.95)

    def forward(self, x):
        hidden, final, record = self.lif1.init_leaky(), self.lif2.init_leaky(), []
        for _ in range(self.time_steps):
            spikes, hidden = self.lif1(self.fc1(x), hidden)
            spikes, final = self.lif2(self.fc2(spikes), final)
            record.append(spikes)
        return torch.stack(record)


def hidden_state_net(neuron_class):
    """The convolutional network of tutorial 6, whose neurons keep their own potentials."""
    return nn.Sequential(
        *(nn.Conv2d(1, 12, 5), nn.MaxPool2d(2), neuron_class(beta=0.5, init_hidden=True)),
        *(nn.Conv2d(12, 64, 5), nn.MaxPool2d(2), neuron_class(beta=0.5, init_hidden=True)),
        *(nn.Flatten(), nn.Linear(1024, 10), neuron_class(beta=0.5, init_hidden=True, output=True)),
    )


class OverTime(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, frames):
        utils.reset(self.net)
        return torch.stack([self.net(frame)[0] for frame in frames])


def zoo(build, **options):
    net = build(spiking_neuron=neuron.LIFNode, **options)
    functional.set_step_mode(net, "m")
    return net


IMAGES, CLIPS = (4, 3, 64, 64), (2, 3, 3, 32, 32)
# name: (constructor, input shape, the layers that no neuron feeds, as a regular expression)
MODELS = {
    "spiking ResNet-18": (lambda: zoo(spiking_resnet.spiking_resnet18), CLIPS, "conv1|fc"),
    "SEW ResNet-18": (lambda: zoo(sew_resnet.sew_resnet18, cnf="ADD"), CLIPS, "conv1|fc"),
    "spiking VGG-11": (
        lambda: zoo(spiking_vgg.spiking_vgg11_bn),
        (1, 4, 3, 32, 32),
        r"(features|classifier)\.0",
    ),
    "DVSGestureNet": (
        lambda: zoo(parametric_lif_net.DVSGestureNet, channels=8),
        (2, 2, 2, 128, 128),
        r"conv_fc\.0",
    ),
    "CIFAR10Net": (lambda: zoo(parametric_lif_net.CIFAR10Net, channels=8), CLIPS, r"conv_fc\.0"),
    "Spikformer": (
        lambda: spikformer.Spikformer(
            T=2, img_size_h=32, img_size_w=32, embed_dims=32, num_heads=2, depths=2
        ),
        (3, 3, 32, 32),
        r"patch_embed\.stages\.0\..*|head",
    ),
    "snnTorch, explicit state": (lambda: ExplicitStateNet(snn.Leaky), (4, 784), "fc1"),
    "snnTorch, hidden state": (
        lambda: OverTime(hidden_state_net(snn.Leaky)),
        (2, 4, 1, 28, 28),
        r"net\.0",
    ),
    "ResNet-18": (models.resnet18, IMAGES, "conv1|fc"),
    "ResNeXt-50": (models.resnext50_32x4d, (4, 3, 32, 32), "conv1|fc"),
    "DenseNet-121": (models.densenet121, (4, 3, 32, 32), "features.conv0|classifier"),
    "ShuffleNetV2": (models.shufflenet_v2_x0_5, IMAGES, r"conv1\.0|.*branch(1\.2|2\.5)|fc"),
    "MobileNetV2": (
        models.mobilenet_v2,
        IMAGES,
        r"features\.(0|18)\.0|features\.([2-9]|1\d)\.conv\.0\.0|classifier\.1",
    ),
}


def converted_and_calibrated(name, memory=False, merge_steps=1):
    """The converted model in float32 and evaluation mode, with BatchNorm fitted to its input."""
    build, shape, _ = MODELS[name]
    x = torch.randn(shape) * 2
    model = crest.convert(excitable(build()), x, merge_steps, memory=memory)
    return with_norms_fitted(model, x), x


def excitable(model):
    """The model with thresholds so low that its hosts' neurons fire without training."""
    for module in model.modules():
        if isinstance(module, neuron.BaseNode):
            module.v_threshold = 0.125
        elif isinstance(module, snn.Leaky):
            module.threshold.fill_(0.125)
    return model


def with_norms_fitted(model, x):
    """The model in evaluation mode and at rest, with BatchNorm's statistics those of ``x``."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
    with torch.no_grad():
        model(x)
    functional.reset_net(model)
    return model.eval()
