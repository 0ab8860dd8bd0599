import doctest

import numpy as np
import pytest
import torch
from torch import nn

import crest_plugin as crest
from crest_plugin.export import quantised
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import Conjoint, FSNode

NAMES = [crest.FSN, crest.MESTOR, crest.convert, crest.spiking, crest.profile, crest.FiringRate]
NAMES += [crest.record, crest.reset]


@pytest.mark.parametrize("public", [*NAMES, FSNode, FewSpike, Conjoint, quantised])
def test_the_example_gives_what_it_shows(public):
    names = {"crest": crest, "np": np, "torch": torch, "nn": nn, public.__name__: public}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, public.__name__, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0
