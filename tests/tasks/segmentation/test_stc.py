import math
from collections import defaultdict

import pytest
import torch

import crest_plugin as crest
from crest_plugin.tasks.segmentation.sparse import sites


def obvious_loss(logits, labels, coords, k, tau, gamma, subtract_mean):
    voxels = defaultdict(list)
    for place, logit in zip(coords.tolist(), logits.tolist(), strict=True):
        voxels[tuple(place)].append(1 / (1 + math.exp(-logit)))
    reach = (0, k // 2, k // 2, tau // 2)
    support = {
        here: sum(
            sum(p) / len(p)
            for there, p in voxels.items()
            if all(abs(a - b) <= r for a, b, r in zip(here, there, reach, strict=True))
        )
        for here in voxels
    }
    losses = []
    for logit, label, place in zip(logits, labels, coords.tolist(), strict=True):
        own = [c for voxel, c in support.items() if voxel[0] == place[0]]
        w = 1 / (1 + math.exp(subtract_mean * sum(own) / len(own) - support[tuple(place)]))
        p = logit.sigmoid()
        losses.append(-(w**gamma) * p.log() if label else -((1 - w) ** gamma) * (1 - p).log())
    return torch.stack(losses)


def crowded(count=250):
    """So small a volume that voxels are shared, and most lie on an edge."""
    coords = torch.stack([torch.randint(side, (count,)) for side in (3, 4, 5, 9)], dim=1)
    return (torch.randn(count).double() * 2).requires_grad_(), torch.rand(count) < 0.3, coords


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("settings", [(3, 5, 1, True), (5, 1, 2, False), (1, 11, 0.5, True)])
def test_value_and_gradient_match_an_obvious_loop(settings, portable, device, monkeypatch):
    if portable:
        monkeypatch.setattr(sites, "_has_kernels", lambda keys: False)
    logits, labels, coords = crowded()
    coords = coords * torch.tensor([7, 1, 1, 1]) + torch.tensor([2, -3, 60_000, 1_700_000_000_000])
    k, tau, gamma, subtract_mean = settings
    module = crest.STCLoss(k, tau, "none", gamma=gamma, subtract_mean=subtract_mean)
    loss = module(logits.to(device), labels.to(device), coords.to(device)).cpu()
    expected = obvious_loss(logits, labels, coords, *settings)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), logits) for x in (loss, expected)))


def test_the_kernel_equals_the_portable_search_across_its_blocks(monkeypatch):
    coords = torch.stack([torch.randint(side, (20_000,)) for side in (2, 20, 20, 60)], dim=1)
    arguments = (torch.randn(20_000), torch.rand(20_000) < 0.2, coords, 3, 5, "none")
    loss = crest.stc_loss(*arguments)
    assert torch.equal(loss, crest.stc_loss(*arguments[:2], sites.Sites(coords), *arguments[3:]))
    monkeypatch.setattr(sites, "_has_kernels", lambda keys: False)
    torch.testing.assert_close(loss, crest.stc_loss(*arguments))


@pytest.mark.parametrize("tau", [3, 21])
def test_the_dense_form_equals_the_list_of_its_events(tau):
    shape = (6, 2, 5, 7)
    logits, labels = torch.randn(shape, requires_grad=True), torch.rand(shape) < 0.3
    counts = torch.randint(-2, 3, shape).clamp(min=0)
    t, n, y, x = counts.nonzero().repeat_interleave(counts[counts > 0], dim=0).T
    coords = torch.stack([n, x, y, t], dim=1)
    listed = crest.stc_loss(logits[t, n, y, x], labels[t, n, y, x], coords, tau=tau)
    dense = crest.STCLoss(tau=tau)(logits, labels, counts)
    torch.testing.assert_close(dense, listed)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (dense, listed)))
    assert crest.dense_stc_loss(logits, labels, counts * 0) == 0


def test_extreme_logits_autocast_no_targets_and_no_events():
    _, labels, coords = crowded()
    logits = (torch.randn(250).sign() * 3e4).half().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        loss = crest.stc_loss(logits, labels, coords.float() + 0.5)
    loss.backward()
    assert loss == crest.stc_loss(logits.float(), labels.long(), coords.int())
    assert 1000 < loss < 3e4
    assert logits.grad.isfinite().all()
    assert 0 < crest.stc_loss(torch.zeros(250), torch.zeros(250), coords) < math.log(2)
    none = torch.zeros(0, requires_grad=True)
    loss = crest.stc_loss(none, none, coords[:0])
    loss.backward()
    assert loss == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": torch.tensor([0, torch.nan])}, "logits holds NaN"),
        ({"logits": torch.zeros(2, 1)}, "logits must have the shape"),
        ({"labels": torch.tensor([0, 2])}, "labels must be 0 or 1"),
        ({"labels": torch.zeros(3)}, "labels must have the shape"),
        ({"coords": torch.zeros(2, 3)}, "coords must have the shape"),
        ({"coords": torch.full((2, 4), torch.nan)}, "coords holds NaN"),
        ({"coords": torch.tensor([[0] * 4, [10**6] * 4])}, "span too much"),
        ({"k": 2}, "k must be odd"),
        ({"tau": 0}, "tau must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    usual = {"logits": torch.zeros(2), "labels": torch.zeros(2), "coords": torch.zeros(2, 4)}
    with pytest.raises(ValueError, match=message):
        crest.stc_loss(**usual | change)
