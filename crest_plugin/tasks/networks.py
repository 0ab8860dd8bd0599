"""The table of networks: each task's own, and those that users register."""

import inspect
from collections.abc import Callable
from fnmatch import fnmatch
from typing import Any, NamedTuple

import torch
from torch import nn

from crest_plugin.backbones.neurons import OPTIONS, named_neurons
from crest_plugin.checks import called, one_of
from crest_plugin.errors import InputError
from crest_plugin.nn.fsn import FSN
from crest_plugin.tasks.table import TASKS, task_named

Factory = Callable[..., nn.Module]

MOST_PARAMETERS = 5 * 10**8  # that a recipe or a file may ask for; DenseNet169-32 has 13 million
_ARGUMENTS = "crest_arguments"  # the attribute in which a network remembers how it was made


class _Entry(NamedTuple):
    factory: Factory
    task: str


_REGISTERED: dict[str, _Entry] = {}


def register_model(
    name: str | Factory, factory: Factory | None = None, *, task: str = "classification"
) -> Any:
    """Add a network to ``create_model``, and so to recipes, ``fit`` and ``load``.

    The factory gets ``num_classes`` and ``in_channels`` if it takes them, and any options.

    Example:
        >>> @crest.register_model  # or register_model("mlp", mlp, task="classification")
        ... def mlp(num_classes, hidden=64):
        ...     return nn.Sequential(nn.Flatten(), nn.LazyLinear(hidden), crest.FSN(), ...)
    """
    if callable(name):
        return register_model(name.__name__, name, task=task)
    if factory is None:
        return lambda decorated: register_model(name, decorated, task=task)
    task_named(task)
    if name in _table() and name not in _REGISTERED:
        raise InputError(f"{name!r} is one of the package's own networks; choose another name")
    _REGISTERED[name] = _Entry(factory, task)
    return factory


def list_models(pattern: str = "*", *, task: str | None = None) -> list[str]:
    """The names that ``create_model`` takes, in order.

    Example:
        >>> crest.list_models("*shuffle*")
        ['shufflenetv2', 'yolo-shufflenetv2']
    """
    one_of("task", task, (None, *TASKS))
    names = [name for name, entry in _table().items() if task in (None, entry.task)]
    return sorted(name for name in names if fnmatch(name, pattern))


def create_model(name: str, **options: Any) -> nn.Module:
    """An untrained network that takes frames ``[B, in_channels, H, W]``.

    Args:
        name: One of ``list_models()``. A backbone's name gives a classifier, which returns
            ``[B, num_classes]``, and with ``"yolo-"`` before it a ``Detector``. ``"ev-spsegnet"``
            and ``"perceptron"`` are a ``Segmenter``, which takes events instead.
        **options: Those below; ``widths`` for the convnet, and the multiplier ``width`` for the
            other backbones; a ``Detector``'s or a ``Segmenter``'s arguments.

    Keyword Args:
        num_classes: The number of scores, by default 2.
        in_channels: The channels of the input, by default 3.
        neuron: ``"fsn"``, ``"fsn-bp"``, ``"relu"``, SpikingJelly's ``"lif"``, ``"plif"`` or
            ``"ilif"``, or snnTorch's ``"leaky"``.
        steps: K of the few-spikes neurons, T of the LIF network, or the most spikes of an I-LIF.
        input_steps: K of the few-spikes code of the input, or 0 for none. By default ``steps`` in
            a few-spikes network, and 0 in others.
        alpha: α of a few-spikes neuron. FSN-BP also has its surrogate's ``half_width``.
        threshold: Of a host's neuron. All but I-LIF also have the time constant ``tau``.
        learn_alpha: Learn each hidden FSN's α.
        frame_per_step: For LIF, cut the input's channels into T frames and show one a step.
        decay: Above 0, a classifier's neurons remember, and it takes ``[B, T, C, H, W]``. An FSN
            learns its decays by channel, from a spread up to this one, and a PLIF by layer.

    Example:
        >>> crest.create_model("convnet", num_classes=10, neuron="lif")(torch.rand(8, 3, 34, 34))
    """
    factory, own = factory_of(name), dict(options)
    if is_ours(name):
        neurons = named_neurons(**{key: own.pop(key) for key in OPTIONS if key in own})
        if neurons.reads_sequences and task_of(name) != "classification":
            raise InputError(f"only classifiers take a decay, and {name} is none; omit it")
        own = {"neurons": neurons, "num_classes": 2, "in_channels": 3, **own}
    network = made_by(factory, name, own)
    vars(network)[_ARGUMENTS] = {"name": name, **options}
    return network


def made_by(factory: Factory, name: str, options: dict[str, Any]) -> nn.Module:
    """What the factory makes of these options, which must be a module."""
    network = called(factory, f"the settings of {name}", **options)
    if not isinstance(network, nn.Module):
        raise InputError(f"{name} must return a torch.nn.Module, not a {type(network).__name__}")
    return network


def is_ours(name: Any) -> bool:
    """Whether this names one of the tasks' own networks."""
    return isinstance(name, str) and name in _table() and name not in _REGISTERED


def is_registered(name: Any) -> bool:
    """Whether this names a network that a user added."""
    return isinstance(name, str) and name in _REGISTERED


def options_taken(factory: Factory | str, options: dict[str, Any]) -> dict[str, Any]:
    """Those of ``options`` that a factory, or the one of that name, has arguments for."""
    factory = factory_of(factory) if isinstance(factory, str) else factory
    parameters = inspect.signature(factory).parameters
    return {key: option for key, option in options.items() if key in parameters}


def factory_of(name: str) -> Factory:
    """The function that makes the network of this name."""
    return _entry(name).factory


def task_of(name: Any) -> str:
    """The task that the table lists this network for."""
    return _entry(name).task


def outline(arguments: dict[str, Any]) -> nn.Module:
    """One of our networks without memory for its weights. An absurd one is refused at once."""
    with torch.device("meta"), torch.random.fork_rng(devices=[]):
        network = create_model(**arguments)
    if (count := sum(weight.numel() for weight in network.parameters())) > MOST_PARAMETERS:
        raise InputError(
            f"{arguments['name']} would have {count:,} parameters, past the limit of "
            f"{MOST_PARAMETERS:,}; make it narrower"
        )
    return network


def arguments_of(network: nn.Module, verify: bool = True) -> dict[str, Any] | None:
    """What ``create_model`` made the network of, unless its layers have been changed since."""
    arguments = vars(network).get(_ARGUMENTS)
    if not arguments or arguments["name"] not in _table():
        return None
    if not is_ours(arguments["name"]):
        return dict(arguments)
    if verify and _layers(outline(arguments)) != _layers(network):
        return None
    return arguments | getattr(network, "live_arguments", {})


def _layers(network: nn.Module) -> list[tuple[str, type, str]]:
    return [(name, type(module), _settings(module)) for name, module in network.named_modules()]


def _settings(module: nn.Module) -> str:
    """A neuron's are left out where a model file holds them."""
    is_saved = isinstance(module, FSN) or type(module).__name__ == "ParametricLIFNode"
    return "" if is_saved else module.extra_repr()


def _table() -> dict[str, _Entry]:
    own = {
        name: _Entry(factory, task.name)
        for task in TASKS.values()
        for name, factory in task.networks.items()
    }
    return own | _REGISTERED


def _entry(name: Any) -> _Entry:
    one_of("the model's name (register_model adds others)", name, _table())
    return _table()[name]
