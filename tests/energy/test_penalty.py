import pytest
import torch
from torch import nn

import crest_plugin as crest


@pytest.mark.parametrize("options", [{}, {"inplace": True, "learn_alpha": True}])
def test_the_rate_is_exact_and_training_lowers_it(options):
    net = nn.Sequential(nn.Linear(8, 32), crest.FSN(**options), nn.Linear(32, 8), crest.FSN(3))
    x, rates = torch.randn(64, 8) * 2, []
    optimizer = torch.optim.Adam(net.parameters(), 0.05)
    expected = crest.profile(net, x).firing_rate
    for _ in range(40):
        with crest.FiringRate(net) as rate:
            net(x)
        optimizer.zero_grad()
        rate.value.backward()
        optimizer.step()
        rates.append(rate.value.item())
    assert rates[0] == pytest.approx(expected)
    assert rates[-1] < rates[0] / 3
    assert not net[1]._forward_pre_hooks


def test_a_block_that_ran_no_neuron_is_an_error():
    with crest.FiringRate(crest.FSN()) as rate, pytest.raises(ValueError, match="no few-spikes"):
        rate.value.backward()
