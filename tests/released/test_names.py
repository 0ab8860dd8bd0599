"""Calls and command lines that were right under version 0.1 are still accepted."""

from ast import literal_eval

import pytest
from torch import nn
from typer.main import get_command

import crest_plugin as crest
from crest_plugin.cli.main import app
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.released.cases import PUBLIC_NAMES, options_of, parameters_of

REQUIRED = "<class 'inspect._empty'>"
# None stands for the old default wherever 0.1's behaviour applies.
NOW_NONE = {
    "export": ["batch_dim"],
    **{function: ["steps", "alpha"] for function in ("convert", "FSNode", "FewSpike")},
}


@pytest.mark.parametrize("module", PUBLIC_NAMES)
def test_each_parameter_keeps_its_name_place_and_default(module, answers):
    if module == ".neurobench":
        pytest.importorskip("neurobench")
    for function, old in answers["signatures"]["python"][module].items():
        new = {name: rest for name, *rest in parameters_of(module, function)}
        for place, (name, kind, default) in enumerate(old):
            if function == "create_model" and kind == "KEYWORD_ONLY":
                continue  # now among its **options, and called below
            assert name in new, function
            if kind == "POSITIONAL_OR_KEYWORD":
                assert (list(new).index(name), new[name][0]) == (place, kind), function
            if name in NOW_NONE.get(function, ()):
                assert new[name][1] == "None", (function, name)
            else:
                assert default in (REQUIRED, new[name][1]), (function, name)
        for name in new.keys() - {name for name, *_ in old}:
            kind, default = new[name]
            assert default != REQUIRED or kind.startswith("VAR_"), (function, name)


def test_create_model_keeps_its_keywords_and_their_defaults(answers):
    old = answers["signatures"]["python"][""]["create_model"]
    defaults = {name: literal_eval(text) for name, kind, text in old if kind == "KEYWORD_ONLY"}
    assert len(defaults) == 6
    assert repr(crest.create_model("convnet", **defaults)) == repr(crest.create_model("convnet"))


def test_neurons_without_memory_keep_their_k_and_alpha(answers):
    made = {
        ("", "convert"): crest.convert(nn.ReLU()),
        (".spikingjelly", "FSNode"): FSNode(),
        (".snntorch", "FewSpike"): FewSpike(),
    }
    for (module, function), neuron in made.items():
        old = {name: text for name, _, text in answers["signatures"]["python"][module][function]}
        assert (repr(neuron.steps), repr(neuron.alpha)) == (old["steps"], old["alpha"])


def test_each_command_keeps_its_arguments_and_options(answers):
    for name, old in answers["signatures"]["commands"].items():
        new = options_of(get_command(app).commands[name])
        assert new["arguments"] == old["arguments"], name
        assert set(new["options"]) >= set(old["options"]), name
