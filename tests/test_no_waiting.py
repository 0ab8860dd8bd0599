"""What runs on a GPU must not make the host wait for it.

Tensors on the meta device have no values, so any operation that needs one on the host fails there.
"""

import torch

import crest_plugin as crest


def blank(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta", requires_grad=dtype.is_floating_point)


def test_st_iou():
    boxes, index = blank(9, 4), blank(9, dtype=torch.int64)
    crest.st_iou_loss(boxes, boxes.detach(), blank(2, 8, 8).detach(), index).backward()
    assert boxes.grad.shape == (9, 4)


def test_stc():
    logits = blank(9)
    crest.stc_loss(logits, blank(9, dtype=torch.bool), blank(9, 4, dtype=torch.int64)).backward()
    assert logits.grad.shape == (9,)


def test_the_detectors_loss():
    criterion = crest.DetectionLoss(crest.create_model("yolo-convnet", levels=[4], coarsest=4))
    potentials = blank(2, 12, 7)
    criterion(potentials, blank(3, 6).detach(), blank(2, 3, 8, 8).detach()).backward()
    assert potentials.grad.shape == (2, 12, 7)


def test_mestor():
    transform = crest.MESTOR((13, 9), output_size=5, polarity_bins=1)
    assert transform.batch(blank(99, 5, dtype=torch.int64), 2).shape == (2, 5, 5, 5)
