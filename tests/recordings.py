"""Made-up recordings, and files laid out as the data sets' makers describe theirs."""

import h5py
import hdf5plugin
import numpy as np

from crest_plugin.readers.dtype import EVENT_DTYPE


def as_events(x, y, t, p):
    events = np.zeros(len(t), EVENT_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = x, y, t, p
    return events


def noise(count, size, span, seed=0):
    """Uniform events in order of time."""
    rng = np.random.default_rng(seed)
    x, y, t, p = (rng.integers(0, limit, count) for limit in (*size, span, 2))
    return as_events(x, y, np.sort(t), p)


def write_dat(path, events, size=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = "% Version 2\n" + (f"% Height {size[1]}\n% Width {size[0]}\n" if size else "")
    x, y, t, p = (events[name].astype(np.int64) for name in "xytp")
    records = np.stack([t % 2**32, x | y << 14 | p << 28], axis=1).astype("<u4")
    path.write_bytes(header.encode() + b"\0\x08" + records.tobytes())
    return path


def street(seed, size=(304, 240), labels=8):
    """Noise, and before each label time a filled rectangle: wide for class 0 and tall for 1."""
    rng, rows = np.random.default_rng(seed), []
    parts = [noise(3000, size, (labels + 1) * 600_000, seed)]
    for index in range(labels):
        t, kind = (index + 1) * 600_000 - 1, index % 2
        w, h = (90, 50) if kind == 0 else (50, 90)
        x, y = rng.integers(size[0] - w), rng.integers(size[1] - h)
        parts.append(noise(6000, (w, h), 150_000, seed + index))
        for name, offset in {"x": x, "y": y, "t": t - 150_000}.items():
            parts[-1][name] += offset
        rows.append((t, x, y, w, h, kind, 1.0, index))
    return np.sort(np.concatenate(parts), order="t"), rows


def write_gen1(folder, name, events, rows, older=False, size=(304, 240)):
    write_dat(folder / f"{name}_td.dat", events, size)
    time, confidence = ("ts", "confidence") if older else ("t", "class_confidence")
    fields = [(time, "<u8"), *[(side, "<f4") for side in "xywh"], ("class_id", "u1")]
    table = np.array(rows, [*fields, (confidence, "<f4"), ("track_id", "<u4")])
    np.save(folder / f"{name}_bbox.npy", table)


def write_gen1_copy(path, name, events, rows):
    columns = dict(zip(("t", *"xywh", "class_id"), np.array(rows).T, strict=False))
    times, counts = np.unique(columns.pop("t").astype(np.int64), return_counts=True)
    columns |= {"t_unique": times, "offsets": counts.cumsum()}
    columns["event_idx"] = np.searchsorted(events["t"], times)
    with h5py.File(path, "a") as file:
        for field in "xytp":
            file.create_dataset(f"{name}/events/{field}", data=events[field], **hdf5plugin.Blosc())
        file[f"{name}/events/width"], file[f"{name}/events/height"] = 304, 240
        for field, column in columns.items():
            file[f"{name}/bbox/{field}"] = column


def write_evuav(path, seed, span=1_000_000):
    """Noise, and one drone of 4×3 pixels that flies to the right."""
    background, drone = noise(1500, (346, 260), span, seed), noise(400, (4, 3), span, seed)
    drone["x"] += 20 * seed + drone["t"] // 40_000
    drone["y"] += 30 + 15 * seed
    events = np.concatenate([background, drone])
    fields = [
        ("x", "<i2"),
        ("y", "<i2"),
        ("t", "<f8"),
        ("p", "i1"),
        ("label", "i1"),
        ("name", "i1"),
    ]
    table = np.zeros(len(events), fields)
    table[["x", "y", "p"]], table["t"] = events[["x", "y", "p"]], events["t"] / 1000
    table["label"][1500:], table["name"][1500:] = 1, 7
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, ev=np.sort(table, order="t"))
