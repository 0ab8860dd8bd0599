import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from statistics import harmonic_mean

import numpy as np
import pytest
import tonic
import torch
from hypothesis import given
from hypothesis import strategies as st

from crest_plugin import MESTOR
from crest_plugin.datasets import NCARS, MovingShapes

PLAIN = [(name, np.int64) for name in "xytp"]


def make_events(x, y, t, dtype=PLAIN):
    events = np.zeros(len(t), dtype)
    events["x"], events["y"], events["t"] = x, y, t
    return events


def random_events(count, width, height, seed=0, span=100_000):
    rng = np.random.default_rng(seed)
    return make_events(*(rng.integers(0, high, count) for high in (width, height, span + 1)))


def scaled(image, full_scale):
    counts = sorted(int(count) for count in image.flat if count)
    typical = harmonic_mean(counts[:-1] or counts or [1])
    return np.minimum(image / (full_scale * typical), 1)


def slow_mestor(events, width, height, n_bins, duration=None, normalize=True):
    """The method, event by event and pixel by pixel."""
    times = [int(t) for t in events["t"]]
    start = min(times) if duration is None else max(times) - duration
    length = max(times) - start
    bins = np.zeros((n_bins, height, width))
    for x, y, t in zip(events["x"], events["y"], times, strict=True):
        if t >= start:
            index = math.floor(Fraction(t - start, length) * n_bins) if length else n_bins
            bins[min(index, n_bins - 1), y, x] += 1
    recent = [scaled(image, 1) for image in bins[-3:]]
    continuous = np.zeros((height, width))
    for y, x in np.ndindex(height, width):
        potential, fired = 0.0, 0
        for step, image in enumerate(recent, start=1):
            potential += 0.15 * image[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].sum()
            if round(potential, 9) >= 2 / 2**step:
                potential -= 2 / 2**step
                fired += 1
        continuous[y, x] = fired >= len(recent) - 1
    counts = [bins.sum(0), bins[-1]]
    return np.stack([continuous, *(scaled(c, 4) if normalize else c for c in counts)])


@given(
    count=st.integers(1, 400),
    cluster=st.tuples(st.integers(1, 20), st.integers(1, 6)),
    corner=st.tuples(st.integers(0, 30), st.integers(0, 20)),
    margin=st.tuples(st.integers(0, 20), st.integers(0, 20)),
    span=st.sampled_from([0, 1, 7, 30, 100_000]),
    n_bins=st.integers(1, 12),
    duration=st.none() | st.integers(0, 40) | st.just(60_000),
    normalize=st.booleans(),
)
def test_equals_the_slow_loop(count, cluster, corner, margin, span, n_bins, duration, normalize):
    events = random_events(count, *cluster, seed=count, span=span)
    events["x"] += corner[0]
    events["y"] += corner[1]
    width, height = map(sum, zip(cluster, corner, margin, strict=True))
    frame = MESTOR((width, height, 2), n_bins, duration, normalize=normalize)(events)
    assert frame.dtype == np.float32
    expected = slow_mestor(events, width, height, n_bins, duration, normalize)
    np.testing.assert_allclose(frame, expected, rtol=1e-5)


def test_equals_the_slow_loop_on_real_recordings(real_data):
    dataset = NCARS(real_data / "n-cars", "train")
    for index in range(0, len(dataset), 2000):
        events, _ = dataset[index]
        size = int(events["x"].max()) + 1, int(events["y"].max()) + 1
        expected = slow_mestor(events, *size, 3)
        np.testing.assert_allclose(MESTOR(None, 3)(events), expected, rtol=1e-5)
        sparse = MESTOR((640, 480), 3)(events)[:, : size[1], : size[0]]
        np.testing.assert_allclose(sparse, expected, rtol=1e-5)


def test_st_keeps_a_lasting_edge_and_drops_a_lone_pixel():
    points = [(5, y) for y in range(3, 8)] + [(12, 12)]
    events = make_events(*zip(*[(x, y, t) for t in (0, 50, 99) for x, y in points], strict=True))
    continuous = MESTOR((16, 16), 3)(events)[0]
    assert continuous[4:7, 5].all()
    assert not continuous[10:, 10:].any()


@pytest.mark.parametrize(
    ("dtype", "origin"),
    [
        ([("x", "i2"), ("y", "i2"), ("p", "?"), ("t", "i8")], 1_700_000_000_000_000_000),
        ([("t", "u8"), ("x", "u2"), ("y", "u2"), ("p", "?")], 2**63 + 5),
        ([("x", "u1"), ("y", "u1"), ("t", "i4"), ("p", "i1")], 2**31 - 100_001),
        ([("x", "f4"), ("y", "f2"), ("t", "f4")], 0),
        ([("x", ">u2"), ("y", ">u2"), ("t", ">u4")], 2**31),
        (PLAIN, -50_000),
    ],
)
def test_type_order_and_time_origin_do_not_matter(dtype, origin):
    events, transform = random_events(3000, 30, 20), MESTOR((30, 20, 2))
    times = [t + origin for t in events["t"].tolist()]
    other = make_events(events["x"], events["y"], times, dtype)
    before = other.copy()
    np.testing.assert_array_equal(transform(other), transform(np.sort(events, order="t")))
    np.testing.assert_array_equal(other, before)


def test_fractional_times_drop_no_event():
    events = make_events([0, 1, 2], [0, 0, 0], [0.1, 0.2, 77.7], [(n, "f4") for n in "xyt"])
    assert MESTOR((3, 1), normalize=False)(events)[1].tolist() == [[1, 1, 1]]


def test_counts_do_not_wrap():
    events = make_events(1, 0, np.zeros(70_000))
    assert MESTOR((2, 1), normalize=False)(events)[1:, 0, 1].tolist() == [70_000, 70_000]


@pytest.mark.parametrize("count", [30, 3000])
def test_a_hot_pixel_does_not_dim_the_others(count):
    events, transform = random_events(count, 30, 20), MESTOR((40, 20), 3)
    hot = make_events(39, 0, np.linspace(events["t"].min(), events["t"].max(), 100_000))
    with_hot = transform(np.concatenate([events, hot]))[1:, :, :30]
    np.testing.assert_allclose(with_hot, transform(events)[1:, :, :30], rtol=0.03)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"sensor_size": (5, 4, 2)}, (3, 4, 5)),
        ({"sensor_size": None}, (3, 1, 1)),
        ({"sensor_size": None, "output_size": (6, 8)}, (3, 6, 8)),
    ],
)
def test_an_empty_sample_gives_a_zero_frame(options, shape):
    frame = MESTOR(**options)(np.zeros(0, PLAIN))
    np.testing.assert_array_equal(frame, np.zeros(shape, np.float32), strict=True)


@pytest.mark.parametrize("size", [(10, 15), (7, 11), (64, 64), (20, 31)])
def test_resizing_averages_by_area(size):
    events = random_events(900, 30, 20)
    full, frame = (MESTOR((30, 20), 3, output_size=s)(events) for s in (None, size))
    fine = full.repeat(size[0], axis=1).repeat(size[1], axis=2).astype(np.float64)
    expected = fine.reshape(3, size[0], 20, size[1], 30).mean((2, 4))
    np.testing.assert_allclose(frame[1:], expected[1:], atol=1e-6)
    np.testing.assert_array_equal(frame[0], expected[0] >= 0.5)
    counts = MESTOR((30, 20), output_size=size, normalize=False)(events)
    assert counts[1].sum() == pytest.approx(900)


def test_channels_left_out_are_zero():
    events = random_events(3000, 30, 20)
    expected = MESTOR(None)(events) * np.float32([0, 1, 1])[:, None, None]
    np.testing.assert_array_equal(MESTOR(None, channels=["T", "S"])(events), expected)


@pytest.mark.parametrize("count", [10, 3000])
@pytest.mark.parametrize(("field", "value"), [("x", 30), ("y", 20), ("x", -1), ("y", -7)])
def test_events_off_the_sensor_are_named_and_leave_no_trace(count, field, value):
    events, transform = np.sort(random_events(count, 30, 20), order="t"), MESTOR((30, 20, 2))
    expected, bad = transform(events), events.copy()
    bad[field][-1] = value
    with pytest.raises(ValueError, match=rf"{field} .*{value}.*\(30, 20, 2\)"):
        transform(bad)
    np.testing.assert_array_equal(transform(events), expected)


@pytest.mark.parametrize("sensor_size", [(4, 4), None])
@pytest.mark.parametrize("field", "xyt")
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_numbers_that_are_not_finite_are_refused(sensor_size, field, value):
    events = np.ones(3, [(name, "f8") for name in "xyt"])
    events[field][1] = value
    with pytest.raises(ValueError, match=f"NaN or infinity in {field}"):
        MESTOR(sensor_size)(events)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (np.zeros((5, 4)), "structured"),
        (np.zeros(5, [("x", int), ("t", int), ("p", int)]), "audio"),
        (make_events([60_000], [60_000], [0]), "limit"),
    ],
)
def test_other_input_is_refused(events, message):
    with pytest.raises(ValueError, match=message):
        MESTOR(None)(events)


@pytest.mark.parametrize(
    "setting",
    [
        *({"sensor_size": size} for size in (34, (34,), (0, 34), (3.5, 4), (60_000, 60_000))),
        *({"channels": channels} for channels in ("st", ())),
        {"n_time_bins": 0},
        {"duration": -1},
        {"output_size": (1, 2, 3)},
        {"normalize": "false"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MESTOR(**{"sensor_size": None, **setting})


def test_threads_may_share_a_transform():
    transform, samples = MESTOR((99, 99)), [random_events(50_000, 99, 99, s) for s in range(16)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(transform, samples)), list(map(transform, samples))
        )


def test_in_tonics_pipelines(tmp_path):
    raw, transform = MovingShapes(3), MESTOR(MovingShapes.sensor_size)
    assert pickle.loads(pickle.dumps(transform)) == transform
    expected = transform(raw[1][0])

    flip = tonic.transforms.RandomFlipLR(raw.sensor_size, p=1)
    flipped = tonic.transforms.Compose([flip, transform])(raw[1][0])
    np.testing.assert_allclose(flipped, expected[..., ::-1], rtol=1e-5)
    for cached in (
        tonic.DiskCachedDataset(raw, str(tmp_path / "events"), transform=transform),
        tonic.DiskCachedDataset(MovingShapes(3, transform=transform), str(tmp_path / "frames")),
        tonic.MemoryCachedDataset(raw, transform=transform),
    ):
        np.testing.assert_array_equal([cached[1][0], cached[1][0]], [expected, expected])

    slicer = tonic.slicers.SliceByEventCount(100)
    sliced = tonic.SlicedDataset(raw, slicer, transform=transform)
    np.testing.assert_array_equal(sliced[1][0], transform(raw[0][0][100:200]))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_in_loader_workers(start_method):
    dataset = MovingShapes(4, transform=MESTOR(MovingShapes.sensor_size))
    expected = np.stack([frame for frame, _ in dataset])
    loader = torch.utils.data.DataLoader(
        dataset, 4, num_workers=1, multiprocessing_context=start_method
    )
    np.testing.assert_array_equal(next(iter(loader))[0], expected)


@pytest.mark.parametrize("duration", [None, 600, 0])
def test_polarity_bins_equal_a_plain_loop(duration):
    rng = np.random.default_rng(0)
    events = np.zeros(3000, [("t", "u8"), ("x", "i2"), ("y", "i2"), ("p", "i1")])
    events["t"], events["p"] = rng.integers(0, 901, 3000), rng.choice([-1, 1], 3000)
    events["x"], events["y"] = rng.integers(0, 7, 3000), rng.integers(0, 5, 3000)
    events["t"][:2] = 900, 0
    window = 900 if duration is None else duration
    expected = np.zeros((3, 2, 5, 7))
    for t, x, y, p in events.tolist():
        if 900 - t <= window:
            expected[2 - sum(900 - t > window * k / 3 for k in (1, 2)), int(p > 0), y, x] += 1
    settings = {"sensor_size": (7, 5), "n_time_bins": 3, "duration": duration, "normalize": False}
    frame = MESTOR(**settings, polarity_bins=3)(events)
    np.testing.assert_array_equal(frame[:3], MESTOR(**settings)(events))
    np.testing.assert_array_equal(frame[3:], expected.reshape(6, 5, 7))
    alone = MESTOR(**settings, channels=[], polarity_bins=3)
    np.testing.assert_array_equal(alone(events), frame[3:])
    assert alone.n_channels == 6


def test_polarity_bins_share_one_scale_and_need_polarities():
    events = np.zeros(4, [("x", int), ("y", int), ("t", int), ("p", bool)])
    events["x"], events["p"] = [0, 1, 2, 2], [False, True, True, True]
    frame = MESTOR((3, 1), channels=[], polarity_bins=1)(events)
    assert frame[:, 0].tolist() == [[0.25, 0, 0], [0, 0.25, 0.5]]
    with pytest.raises(ValueError, match="field p"):
        MESTOR((3, 1), polarity_bins=1)(events[["x", "y", "t"]])
    with pytest.raises(ValueError, match="lower polarity_bins"):
        MESTOR((1280, 720), polarity_bins=1000)(events)


def test_the_exponent_comes_after_the_resizing():
    events = np.zeros(4, [("x", int), ("y", int), ("t", int)])
    events["x"] = [0, 1, 2, 2]
    frame = MESTOR((4, 1), output_size=(1, 2), exponent=0.5)(events)
    assert frame[1].tolist() == [[0.5, 0.5]]


def moved(events, right, down):
    events = events.copy()
    events["x"] += right
    events["y"] += down
    return events


@given(
    seed=st.integers(0, 99),
    count=st.integers(1, 300),
    offset=st.tuples(st.integers(0, 1200), st.integers(0, 700)),
    dtype=st.sampled_from([np.int64, np.uint16, np.float64]),
    polarity_bins=st.sampled_from([0, 2]),
)
def test_a_crop_gives_the_same_frame_wherever_it_lay(seed, count, offset, dtype, polarity_bins):
    crop = random_events(count, 30, 20, seed).astype([("x", dtype), ("y", dtype), *PLAIN[2:]])
    if dtype is np.float64:
        crop["x"] += np.arange(count) % 4 / 4  # between pixels, as after undistortion
    transform = MESTOR(None, output_size=16, polarity_bins=polarity_bins)
    np.testing.assert_array_equal(transform(moved(crop, *offset)), transform(crop))


def test_trimming_starts_the_extent_at_the_events_and_not_at_the_origin():
    crop = random_events(400, 8, 8)
    far = moved(crop, 8, 8)
    trimmed = MESTOR(None, output_size=8)(far)
    np.testing.assert_allclose(trimmed, slow_mestor(crop, 8, 8, 10), atol=1e-6)
    untrimmed = MESTOR(None, output_size=16, trim=False)(far)
    np.testing.assert_allclose(untrimmed, slow_mestor(far, 16, 16, 10), atol=1e-6)


@pytest.mark.parametrize("transform", [MESTOR(None), MESTOR((16, 16), output_size=16)])
def test_only_a_resized_extent_is_trimmed(transform):
    far = moved(random_events(400, 8, 8), 8, 8)
    np.testing.assert_allclose(transform(far), slow_mestor(far, 16, 16, 10), atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("x", "cause"), [(-1, "off the sensor"), (math.inf, "infinity in x")])
def test_trimming_hides_no_invalid_coordinate(x, cause):
    events = make_events([x], [5], [0], [(name, float) for name in "xyt"])
    with pytest.raises(ValueError, match=cause):
        MESTOR(None, output_size=8)(events)
