"""ST-IoU beside torchvision's CIoU, and a detector's training step beside its LIF twin (T = 5)."""

from functools import partial

import torch
from torchvision.ops import complete_box_iou_loss

import crest_plugin as crest
from benchmarks.harness import keep_freed_memory, race, save
from benchmarks.neuron.train_step import Step

LOSS_CASES = [(2000, (32, 240, 304)), (100, (4, 240, 304)), (20_000, (16, 720, 1280))]
# The width, the input, and whether LIF is also compiled, which takes minutes.
STEP_CASES = [(0.25, (16, 3, 64, 96), False), (1.0, (4, 3, 240, 304), True)]
BOXES_A_FRAME = 4


def random_boxes(count, shape, device="cpu"):
    extent = torch.tensor([shape[-1], shape[-2]])
    corner, size = torch.rand(2, count, 2) * extent * torch.tensor([0.7, 0.25]).view(2, 1, 1)
    return torch.cat([corner, corner + size + 3], dim=1).to(device)


def box_losses(count, shape, device="cpu"):
    target = random_boxes(count, shape, device)
    pred = (target + torch.rand_like(target)).requires_grad_()
    maps = (torch.rand(shape, device=device) < 0.1).float()
    index = torch.randint(len(maps), (count,), device=device)
    losses = {
        "ST-IoU": partial(crest.st_iou_loss, pred, target, maps, index),
        "CIoU": partial(complete_box_iou_loss, pred, target, "mean"),
    }
    return {name: lambda f=f: torch.autograd.grad(f(), pred) for name, f in losses.items()}


class DetectorStep(Step):
    def __init__(self, network, shape, *settings, device="cpu", **options):
        super().__init__(network, shape, *settings, device=device, **options)
        image = torch.arange(shape[0], device=device).repeat(BOXES_A_FRAME)
        boxes = random_boxes(len(image), shape, device)
        self.targets = torch.column_stack([image, image % 2, boxes])
        self.criterion = crest.DetectionLoss(self.model)

    def loss(self, output):
        return self.criterion(output, self.targets, self.frames)


def loss_row(count, shape, times):
    return {
        "Boxes, maps": f"{count:,} on {'×'.join(map(str, shape))}",
        "ST-IoU (ms)": times["ST-IoU"] * 1e3,
        "ST-IoU ÷ CIoU": times["ST-IoU"] / times["CIoU"],
    }


def step_row(width, shape, compiles):
    def step(neuron, compiled=False):
        network = {"name": "yolo-cspdarknet-tiny", "width": width, "neuron": neuron}
        return DetectorStep(network, shape, compiled)

    steps = {neuron: step(neuron) for neuron in ("fsn", "relu", "fsn-bp", "lif")}
    output = steps["fsn"].model(steps["fsn"].frames).detach().requires_grad_()
    steps["loss"] = lambda: steps["fsn"].loss(output).backward()
    times = race(steps | ({"compiled": step("lif", True)} if compiles else {}), seconds=1)
    return {
        "Width, input": f"{width}, {'×'.join(map(str, shape))}",
        "FSN (ms)": times["fsn"] * 1e3,
        "FSN ÷ ReLU": times["fsn"] / times["relu"],
        "Eager LIF ÷ FSN": times["lif"] / times["fsn"],
        "Compiled LIF ÷ FSN": times["compiled"] / times["fsn"] if compiles else "not run",
        "FSN-BP ÷ FSN": times["fsn-bp"] / times["fsn"],
        "Assignment and loss (%)": 100 * times["loss"] / times["fsn"],
    }


if __name__ == "__main__":
    keep_freed_memory()
    losses = [loss_row(*case, race(box_losses(*case))) for case in LOSS_CASES]
    save("detector", loss=losses, step=[step_row(*case) for case in STEP_CASES])
