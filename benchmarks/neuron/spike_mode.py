"""What spike mode and profile cost, and how far float32 lets the two modes drift apart."""

import torch
from torchvision import models

import crest_plugin as crest
from benchmarks.harness import race, save
from benchmarks.neuron.foreign_models import MODELS, converted_and_calibrated


def inference_modes(model, x):
    def on_spikes():
        with crest.spiking(model):
            model(x)

    return {
        "values": lambda: model(x),
        "spikes": on_spikes,
        "profile": lambda: crest.profile(model, x),
    }


def inference_costs(times):
    return {
        "One pass (ms)": times["values"] * 1e3,
        "Spikes ÷ one pass": times["spikes"] / times["values"],
        "`profile` ÷ spikes": times["profile"] / times["spikes"],
    }


def speed(name, model, shape, layout):
    model, x = model.eval().to(memory_format=layout), torch.rand(shape).to(memory_format=layout)
    return {
        "Model": name,
        "Input": "×".join(map(str, shape)) + ", channels-last" * (layout == torch.channels_last),
        **inference_costs(race(inference_modes(model, x), seconds=1.5)),
    }


def drift(name):
    torch.manual_seed(0)
    model, x = converted_and_calibrated(name)
    row = {"Model": name}
    for dtype in (torch.float32, torch.float64):
        model, x = model.to(dtype), x.to(dtype)
        values = model(x)
        with crest.spiking(model):
            error = (model(x) - values).norm() / values.norm()
        kind = str(dtype).removeprefix("torch.")
        row[f"Relative error, {kind}"] = f"{error:.0e}"
        if dtype == torch.float32:
            shares = [layer.agreement for layer in crest.profile(model, x).layers]
            row["Levels equal in the worst layer"] = f"{min(filter(None, shares)):.2%}"
    return row


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    convnet, resnet = crest.create_model("convnet"), crest.convert(models.resnet18())
    cases = [
        ("convnet", convnet, (1, 3, 64, 64), torch.channels_last),
        ("convnet", convnet, (64, 3, 64, 64), torch.channels_last),
        ("convnet", convnet, (64, 3, 64, 64), torch.contiguous_format),
        ("convnet", convnet, (8, 3, 240, 304), torch.channels_last),
        ("ResNet-18", resnet, (1, 3, 64, 64), torch.contiguous_format),
        ("ResNet-18", resnet, (8, 3, 224, 224), torch.contiguous_format),
    ]
    save("spike_mode", speed=[speed(*case) for case in cases], drift=list(map(drift, MODELS)))
