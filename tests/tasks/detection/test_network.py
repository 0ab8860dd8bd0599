import pytest
import torch

import crest_plugin as crest
from crest_plugin.tasks.detection.anchors import fit_anchors

TABLE_2 = {"cspdarknet-tiny": 7.61e6, "densenet121-16": 3.01e6, "shufflenetv2": 1.79e6}


@pytest.mark.parametrize(("backbone", "published"), TABLE_2.items())
def test_sizes_are_those_of_table_2(backbone, published):
    model = crest.create_model(f"yolo-{backbone}")
    assert sum(weight.numel() for weight in model.parameters()) == pytest.approx(published, 0.05)


@pytest.mark.parametrize("backbone", TABLE_2)
def test_any_size_runs_wholly_on_spikes(backbone):
    model = crest.create_model(f"yolo-{backbone}", width=0.25, levels=[4, 8, 16, 32]).double()
    frames = torch.rand(2, 3, 37, 70).double()
    with crest.spiking(model):
        on_spikes = model(frames)
    assert on_spikes.shape == (2, 3 * (10 * 18 + 5 * 9 + 3 * 5 + 2 * 3), 7)
    torch.testing.assert_close(on_spikes, model(frames), atol=1e-9, rtol=0)
    assert crest.profile(model, frames).macs == 0


def test_the_lif_twin_takes_the_same_weights():
    model, twin = (
        crest.create_model("yolo-cspdarknet-tiny", width=0.25, neuron=n) for n in ("fsn", "lif")
    )
    twin.load_state_dict(model.state_dict())
    frames = torch.rand(2, 3, 40, 40)
    assert twin(frames).shape == model(frames).shape


def test_potentials_that_minimise_the_loss_decode_to_the_true_boxes(device):
    model = crest.create_model("yolo-convnet", levels=[4, 8], coarsest=16)
    corners = [[0, 0, 5, 9], [30, 8, 60, 41], [10.5, 20, 19, 31.5]]
    targets = torch.tensor([[0, 1, *corners[0]], [0, 0, *corners[1]], [2, 1, *corners[2]]])
    criterion, frames = crest.DetectionLoss(model), torch.zeros(3, 3, 41, 60, device=device)
    grid = model.priors.grid((41, 60), frames.device)
    potentials = torch.zeros(3, len(grid.priors), 7, device=device, requires_grad=True)
    optimizer = torch.optim.Adam([potentials])
    for step in range(150):
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] = 0.3 * 0.97**step
        criterion(potentials, targets.to(device), frames).backward()
        optimizer.step()
    found = [
        [image, int(box["class_id"]), box["x"], box["y"], box["x"] + box["w"], box["y"] + box["h"]]
        for image, boxes in enumerate(model.boxes(potentials, (41, 60), 0.5))
        for box in sorted(boxes, key=lambda box: box["x"])
    ]
    torch.testing.assert_close(torch.tensor(found).float(), targets, atol=0.3, rtol=0)
    assert criterion(potentials, targets[:0].to(device), frames) > 0


def test_an_output_belongs_to_the_cell_whose_pixels_changed():
    model = crest.create_model(
        "yolo-convnet", widths=[8, 8, 16], levels=[4], coarsest=4, neuron="relu"
    ).eval()
    frames = torch.zeros(2, 3, 90, 150)
    frames[1, :, 58:62, 22:26] = 1
    priors = model.priors.grid((90, 150), frames.device).priors
    change = model(frames).diff(dim=0)[0].abs().sum(1)
    centre = (change @ priors[:, :2]) / change.sum() * 4
    assert centre.tolist() == pytest.approx([24, 60], abs=5)


def test_anchors_find_the_sizes_in_the_data():
    sizes = torch.tensor([[40.0, 10], [2, 3], [9, 30]]).repeat(50, 1) * (
        1 + torch.randn(150, 2) / 50
    )
    expected = torch.tensor([[2.0, 3], [9, 30], [40, 10]])
    torch.testing.assert_close(
        torch.tensor(fit_anchors(sizes.numpy(), 3)), expected, rtol=0.03, atol=0
    )
    assert fit_anchors(expected[:1].numpy(), 3) == [[2, 3]] * 3


@pytest.mark.parametrize(
    "options", [{"levels": [8, 32]}, {"levels": []}, {"anchors": [[1, 2]]}, {"coarsest": 64}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        crest.create_model("yolo-cspdarknet-tiny", width=0.25, **options)
