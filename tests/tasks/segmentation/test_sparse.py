import pytest
import torch
from torch.nn.functional import conv3d, conv_transpose3d

import crest_plugin as crest
from crest_plugin.tasks.segmentation.sparse import convolution as sparse
from crest_plugin.tasks.segmentation.sparse import rows, sites
from crest_plugin.tasks.segmentation.sparse.convolution import SparseConv, SubmanifoldConv
from crest_plugin.tasks.segmentation.sparse.sites import Sites
from crest_plugin.tasks.segmentation.sparse.voxels import Voxels

SHAPE, STRIDE = (2, 6, 8, 12), (2, 2, 4)


@pytest.fixture(params=["kernels", "portable"])
def voxels(request, monkeypatch, device):
    if request.param == "portable":
        monkeypatch.setattr(sites, "_has_kernels", lambda keys: False)
        monkeypatch.setattr(rows, "_has_kernel", lambda tensor: False)
    coords = torch.stack([torch.randint(side, (400,)) for side in SHAPE], dim=1)
    return Voxels(Sites(coords.to(device)))


def features_on(voxels, channels):
    return torch.randn(len(voxels), channels).double().to(voxels.coords.device).requires_grad_()


def dense(features, voxels, shape):
    volume = features.new_zeros(*shape, features.shape[1])
    return volume.index_put(tuple(voxels.coords.T), features).movedim(-1, 1)


def assert_equal_both_ways(result, volume, voxels, inputs):
    expected = volume.movedim(1, -1)[tuple(voxels.coords.T)]
    torch.testing.assert_close(result, expected)
    upstream = torch.randn_like(expected)
    gradients = [torch.autograd.grad(side, inputs, upstream) for side in (result, expected)]
    torch.testing.assert_close(*gradients)


def test_voxelisation_averages_the_rows_of_each_place():
    coords = torch.tensor([[1, 0, 0, 0], [0, 5, 2, 9], [1, 0, 0, 0]])
    voxels = Voxels(Sites(coords))
    assert voxels.coords.tolist() == [[0, 5, 2, 9], [1, 0, 0, 0]]
    assert voxels.mean(torch.tensor([[1.0], [7], [2]])).tolist() == [[7], [1.5]]


@pytest.mark.parametrize("dilation", [1, 2, 4])
def test_submanifold_equals_conv3d(voxels, dilation):
    x = features_on(voxels, 3)
    conv = SubmanifoldConv(3, 5, dilation).to(x)
    kernel = conv.weight.permute(1, 2, 0).unflatten(2, (3, 3, 3))
    volume = conv3d(dense(x, voxels, SHAPE), kernel, padding=dilation, dilation=dilation)
    assert_equal_both_ways(conv(x, voxels), volume, voxels, [x, conv.weight])


def test_blocks_that_cut_through_taps_give_the_same(voxels, monkeypatch):
    x = features_on(voxels, 3)
    conv = SubmanifoldConv(3, 5).to(x)
    monkeypatch.setattr(sparse, "_BLOCK", 100)
    torch.testing.assert_close(conv(x.detach(), voxels), conv(x, voxels))


def test_strided_and_inverse_equal_conv3d_and_its_transpose(voxels):
    coarse = voxels.coarser(STRIDE)
    rules, x, y = voxels.rules_into(coarse, STRIDE), features_on(voxels, 3), features_on(coarse, 3)
    conv = SparseConv(3, 5, 16).to(x)
    volume = conv3d(
        dense(x, voxels, SHAPE), conv.weight.permute(1, 2, 0).unflatten(2, STRIDE), stride=STRIDE
    )
    assert volume[:, 0].count_nonzero() == len(coarse)
    assert_equal_both_ways(conv(x, rules, len(coarse)), volume, coarse, [x, conv.weight])
    kernel = conv.weight.permute(2, 1, 0).unflatten(2, STRIDE)
    volume = conv_transpose3d(dense(y, coarse, (2, 3, 4, 3)), kernel, stride=STRIDE)
    assert_equal_both_ways(conv(y, rules.reversed(), len(voxels)), volume, voxels, [y, conv.weight])


def test_accumulates_are_each_spike_times_the_synapses_that_it_reaches():
    voxels = Voxels(Sites(torch.tensor([[0, 0, 0, 0], [0, 1, 0, 1], [0, 9, 9, 9]])))

    class Net(torch.nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x[0]), voxels)

    # Levels 3, 1 and 7 have 2, 1 and 3 spikes. The first two voxels are neighbours.
    report = crest.profile(
        Net(crest.FSN(3, 8.0), SubmanifoldConv(1, 4)),
        torch.tensor([[[3.0], [1], [7]]]),
        batch_dim=0,
    )
    assert (report.accumulates, report.macs) == ((2 * 2 + 1 * 2 + 3) * 4, 0)
