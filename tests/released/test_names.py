"""Calls and command lines that were right under version 0.1 are still accepted."""

from ast import literal_eval

import pytest
from typer.main import get_command

import crest_plugin as crest
from crest_plugin.cli.main import app
from tests.released.cases import PUBLIC_NAMES, options_of, parameters_of

REQUIRED = "<class 'inspect._empty'>"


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
            if (function, name) != ("export", "batch_dim"):  # None is 0 for what 0.1 could export
                assert default in (REQUIRED, new[name][1]), (function, name)
        for name in new.keys() - {name for name, *_ in old}:
            kind, default = new[name]
            assert default != REQUIRED or kind.startswith("VAR_"), (function, name)


def test_create_model_keeps_its_keywords_and_their_defaults(answers):
    old = answers["signatures"]["python"][""]["create_model"]
    defaults = {name: literal_eval(text) for name, kind, text in old if kind == "KEYWORD_ONLY"}
    assert len(defaults) == 6
    assert repr(crest.create_model("convnet", **defaults)) == repr(crest.create_model("convnet"))


def test_each_command_keeps_its_arguments_and_options(answers):
    for name, old in answers["signatures"]["commands"].items():
        new = options_of(get_command(app).commands[name])
        assert new["arguments"] == old["arguments"], name
        assert set(new["options"]) >= set(old["options"]), name
