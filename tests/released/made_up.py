"""The fixtures' recordings. Each set has what later versions read otherwise by default."""

import json

import numpy as np

from tests.recordings import noise, write_dat, write_evuav, write_gen1


def write_all(folder):
    for split, count in {"train": 12, "val": 2, "test": 5}.items():
        for kind, (name, ncars_name) in enumerate({"tall": "cars", "wide": "background"}.items()):
            for index in range(count):
                events = crop([count, kind, index], is_wide=bool(kind))
                write_dat(folder / f"crops/{split}/{name}/{index}.dat", events)
                write_dat(folder / f"ncars/n-cars_{split}/{ncars_name}/{index}.dat", events)
                write_aedat2(folder / f"jaer/{split}/{name}/{index}.aedat", events)
    crops = [crop(seed, is_wide=seed % 3 == 0) for seed in range(6)]
    for index, events in enumerate(crops):
        events["t"] += 100_000 * index
    write_dat(folder / "long.dat", np.concatenate(crops))

    for seed, name in enumerate(["test/0", "val/0", "train/0", "train/1"]):
        split, number = name.split("/")
        write_gen1(folder / "gen1" / split, number, *street(seed))
        write_evuav(folder / f"evuav/{name}.npz", seed, span=300_000)
    for seed, split in enumerate(["train", "val", "test"], 10):
        write_coco(folder / "coco", split, *street(seed))


def crop(seed, is_wide):
    """A bar amid noise. The crop's size varies, and it does not start at the sensor's corner."""
    rng = np.random.default_rng(seed)
    width, height = rng.integers(14, 26, 2)
    events = noise(100, (width, height), 100_000, seed)
    across = events["y" if is_wide else "x"]
    is_bar = rng.random(len(events)) < 0.7
    across[is_bar] = across[is_bar] % 3 + 6
    events["x"] += rng.integers(2, 9)
    events["y"] += rng.integers(2, 9)
    return events


def street(seed):
    """Events, and Gen1's rows of boxes. One box is tiny, and two times are only 50 ms apart."""
    rng, parts, rows = np.random.default_rng(seed), [noise(100, (304, 240), 1_560_000, seed)], []
    for index in range(4):
        t, kind = 600_000 + 300_000 * index, index % 2
        w, h = (60, 100) if kind else (100, 60)
        x, y = rng.integers(304 - w), rng.integers(240 - h)
        events = noise(400, (w, h), 100_000, [seed, index])
        for name, offset in {"x": x, "y": y, "t": t - 100_000}.items():
            events[name] += offset
        parts.append(events)
        rows.append((t, x, y, w, h, kind, 1.0, index))
    rows.append((t, 5, 5, 4, 4, 0, 1.0, 9))
    rows.append((t + 50_000, x, y, w, h, kind, 1.0, index))
    return np.sort(np.concatenate(parts), order="t"), rows


def write_coco(folder, split, events, rows):
    images, annotations = [], []
    for number, (t, *box, kind, _, _) in enumerate(rows[:4]):
        window = events[(t - 100_000 <= events["t"]) & (events["t"] < t)]
        write_dat(folder / split / f"{number}.dat", window, (304, 240))
        images.append({"id": number, "file_name": f"{number}.png", "width": 304, "height": 240})
        annotations.append({"image_id": number, "category_id": kind, "bbox": list(map(int, box))})
    categories = [{"id": 0, "name": "van"}, {"id": 1, "name": "tree"}]
    labels = {"images": images, "categories": categories, "annotations": annotations}
    (folder / f"instances_{split}.json").write_text(json.dumps(labels))


def write_aedat2(path, events):
    x, y, t, p = (events[name].astype(np.int64) for name in "xytp")
    header = b"#!AER-DAT2.0\r\n# AEChip: ch.unizh.ini.jaer.chip.retina.DVS128\r\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + np.column_stack([p | x << 1 | y << 8, t]).astype(">u4").tobytes())
