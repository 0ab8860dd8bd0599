import torch

from crest_plugin.transforms.augment import random_affine


def test_flipping_alone_mirrors_some_frames_exactly():
    frames = torch.rand(32, 3, 6, 8)
    moved = random_affine(frames, shift=0, zoom=0, degrees=0, flip=True)
    same, mirrored = ((moved == f).flatten(1).all(1) for f in (frames, frames.flip(-1)))
    assert (same ^ mirrored).all()
    assert 8 < mirrored.sum() < 24


def test_shifts_reach_their_limit_and_no_further():
    frames = torch.zeros(300, 1, 20, 20)
    frames[..., 10, 10] = 1
    moved = random_affine(frames, shift=0.2, zoom=0, degrees=0, flip=False)
    assert moved.nonzero()[:, 2:].unique().tolist() == list(range(6, 15))
