import pytest
import torch
from torchvision.ops import complete_box_iou_loss

import crest_plugin as crest


def direct_density(maps, boxes, index):
    """Each pixel times its overlap with the box."""
    densities = []
    for (x1, y1, x2, y2), image in zip(boxes, index, strict=True):
        rows, columns = (torch.arange(side, device=maps.device).double() for side in maps.shape[1:])
        across = (torch.minimum(x2, columns + 1) - torch.maximum(x1, columns)).clamp(min=0)
        down = (torch.minimum(y2, rows + 1) - torch.maximum(y1, rows)).clamp(min=0)
        densities.append(down @ maps[image].double() @ across / ((x2 - x1) * (y2 - y1)))
    return torch.stack(densities)


def random_boxes(count, device="cpu"):
    corner = torch.rand(count, 2, dtype=torch.float64) * 40 - 8  # some leave the 23×30 maps
    return torch.cat([corner, corner + 0.2 + torch.rand(count, 2) * 15], 1).to(device)


@pytest.mark.parametrize("kind", ["binary", "bool", "bfloat16", "strided", "learnt"])
def test_value_and_gradient_match_a_direct_integral(kind, device):
    maps = torch.rand(3, 23, 30, device=device)
    maps = {
        "binary": maps.round(),
        "bool": maps > 0.5,
        "bfloat16": maps.bfloat16(),
        "strided": torch.rand(3, 23, 30, 4, device=device)[..., 0],
        "learnt": maps.requires_grad_(kind == "learnt"),
    }[kind]
    pred, target = (random_boxes(60, device).requires_grad_() for _ in range(2))
    index = torch.randint(3, (60,), device=device)
    loss = crest.STIoULoss("none", a=0.3, b=0.6)(pred, target, maps, index)
    gap = (direct_density(maps, pred, index) - direct_density(maps, target, index)).abs()
    expected = 1 - (0.3 * (1 - gap) + 0.6 * (1 - complete_box_iou_loss(pred, target)))
    torch.testing.assert_close(loss, expected, atol=1e-6, rtol=1e-6)
    inputs = [tensor for tensor in (pred, target, maps) if tensor.requires_grad]
    gradients = [torch.autograd.grad(result.sum(), inputs) for result in (loss, expected)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("detached", "slope"), [(False, 0.32), (True, 0)])
def test_the_worked_example(detached, slope):
    maps = torch.tensor([1.0, 1, 0, 0]).expand(1, 4, 4)
    pred, target = torch.tensor([[0, 0, 2.5, 4]], requires_grad=True), torch.tensor([[0, 0, 2, 4]])
    index = torch.zeros(1, dtype=torch.int32)
    loss = crest.st_iou_loss(pred, target, maps, index, a=1, b=0, detach_density=detached)
    loss.backward()
    assert (loss.item(), pred.grad[0, 2].item()) == pytest.approx((0.2, slope))


def test_a_small_box_is_exact_far_from_the_corner_of_a_large_map():
    maps = torch.rand(1, 720, 1280)
    pred, target = torch.tensor([[[1270.0, 700, 1271, 701]], [[0, 0, 1, 1]]])
    loss = crest.st_iou_loss(pred, target, maps, torch.tensor([0]), a=1, b=0)
    assert loss.item() == pytest.approx(abs(maps[0, 700, 1270] - maps[0, 0, 0]).item(), abs=1e-6)


def test_degenerate_boxes_and_empty_batches_are_finite():
    odd = [[5, 5, 5, 5], [5, 5, 9, 5], [5, 5, 5, 9], [-50, -50, -40, -40], [0, 0, 1e6, 1e6]]
    boxes = torch.tensor([*odd, [2, 2, 6, 7]])
    pred = boxes.repeat_interleave(6, 0).requires_grad_()
    loss = crest.st_iou_loss(pred, boxes.repeat(6, 1), torch.ones(1, 9, 9), torch.zeros(36).long())
    loss.backward()
    assert loss.isfinite()
    assert pred.grad.isfinite().all()
    for images in (0, 2):
        none = torch.zeros(0, 4, requires_grad=True)
        loss = crest.st_iou_loss(none, none, torch.ones(images, 9, 9), torch.zeros(0).long())
        loss.backward()
        assert loss == 0


def test_autocast_changes_nothing(device):
    pred, target = (random_boxes(20, device).bfloat16() for _ in range(2))
    rest = (torch.rand(2, 23, 30, device=device), torch.randint(2, (20,), device=device))
    with torch.autocast(device, torch.bfloat16):
        loss = crest.st_iou_loss(pred, target, *rest, "sum")
    assert loss == crest.st_iou_loss(pred.float(), target.float(), *rest, "sum")


BOX = torch.tensor([[1.0, 1, 4, 4]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pred": BOX.flip(1)}, "pred has inverted"),
        ({"target": BOX * torch.nan}, "target holds NaN"),
        ({"target": BOX.repeat(2, 1)}, r"target must have the shape \[1, 4\]"),
        ({"pred": BOX[0]}, "pred must have the shape"),
        ({"spike_map": torch.ones(1, 3, 8, 8)}, "spike_map must have the shape"),
        ({"spike_map": torch.full((1, 8, 8), torch.nan)}, "spike_map holds NaN"),
        ({"image_index": torch.tensor([1])}, "image_index must be"),
        ({"image_index": torch.tensor([-1])}, "image_index must be"),
        ({"image_index": torch.tensor([0.0])}, "integers"),
        ({"reduction": "avg"}, "reduction"),
        ({"a": -1}, "a must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    usual = {"spike_map": torch.ones(1, 8, 8), "image_index": torch.tensor([0])}
    with pytest.raises(ValueError, match=message):
        crest.st_iou_loss(**{"pred": BOX, "target": BOX, **usual, **change})
