"""Slow and plain writers of the cameras' formats, after their makers' descriptions."""

import struct
from itertools import groupby

import faery
import h5py
import numpy as np

METAVISION_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)


def write_raw(path, header, words, dtype):
    """``header`` is its lines, split by ``|``."""
    text = "".join(f"% {line}\n" for line in header.split("|"))
    path.write_bytes(text.encode() + np.array(words, dtype).tobytes())
    return path


def evt2_words(events):
    for x, y, t, p in events.tolist():
        yield 8 << 28 | (t >> 6) % 2**28
        yield p << 28 | t % 64 << 22 | x << 11 | y


def evt21_words(events, legacy=False):
    for pair in evt21_halves(events):
        yield from pair if legacy else pair[::-1]


def evt21_halves(events):
    for (t, y, p, base), run in runs(events, 32):
        yield 8 << 28 | (t >> 6) % 2**28, 0
        yield p << 28 | t % 64 << 22 | base << 11 | y, sum(1 << x - base for x in run)


def evt3_words(events):
    for (t, y, p, base), run in runs(events, 32):
        yield from (0x8000 | (t >> 12) % 4096, 0x6000 | t % 4096, y)
        if len(run) == 1:
            yield 0x2000 | p << 11 | run[0]
        else:
            mask = sum(1 << x - base for x in run)
            yield 0x3000 | p << 11 | base
            yield from (0x4000 | mask % 4096, 0x4000 | (mask >> 12) % 4096, 0x5000 | mask >> 24)


def runs(events, width):
    """The columns of neighbours that share a time, a row and a polarity."""
    for key, run in groupby(events.tolist(), lambda e: (e[2], e[1], e[3], e[0] - e[0] % width)):
        yield key, [event[0] for event in run]


def write_aedat2(path, chip, *records):
    header = f"#!AER-DAT2.0\r\n# AEChip: eu.seebetter.ini.chips.{chip}\r\n"
    path.write_bytes(header.encode() + np.array(records, ">u4").tobytes())
    return path


def aedat3_packet(events, kind=1, source=1, valid=1):
    """The events must share the bits of their times above the 31st."""
    rows = [(x << 17 | y << 2 | p << 1 | valid, t % 2**31) for x, y, t, p in events.tolist()]
    count, overflow = len(rows), int(events["t"][0]) >> 31
    head = struct.pack("<hhiiiiii", kind, source, 8, 4, overflow, count, count, count * valid)
    return head + np.array(rows, "<u4").tobytes()


def write_aedat3(path, *packets, source="DVS128", version="3.1", form="RAW"):
    lines = [f"!AER-DAT{version}", f"Format: {form}", f"Source 1: {source}", "!END-HEADER"]
    path.write_bytes("".join(f"#{line}\r\n" for line in lines).encode() + b"".join(packets))
    return path


def write_aedat4(path, events, size):
    table = np.array(events[list("txyp")].tolist(), faery.EVENTS_DTYPE)
    faery.events_stream_from_array(table, size).to_file(path, zero_t0=False)
    return path


def write_atis(path, events):
    rows = [(x, y, *(p << 23 | t).to_bytes(3, "big")) for x, y, t, p in events.tolist()]
    path.write_bytes(np.array(rows, np.uint8).tobytes())


def write_metavision(path, chunks, count, chunk_size, geometry="1280x720"):
    """``chunks`` are compressed already, so that HDF5 needs no filter."""
    with h5py.File(path, "w") as file:
        file.attrs["geometry"] = geometry
        file["EXT_TRIGGER/events"] = np.zeros(0, [("p", "<i2"), ("t", "<i8"), ("id", "<i2")])
        table = file.create_dataset(
            "CD/events",
            (count,),
            METAVISION_EVENT,
            chunks=(chunk_size,),
            maxshape=(None,),
            compression=0x8ECF,
            allow_unknown_filter=True,
        )
        for index, chunk in enumerate(chunks):
            table.id.write_direct_chunk((index * chunk_size,), chunk)
    return path


def ecf_chunk(events, layout):
    """``layout`` is 2 to pack y, x and p, 1 to pack x and p, or 0 to pack nothing."""
    x, y, t, p = (events[name].tolist() for name in "xytp")
    content, now = struct.pack("<Iq", len(t) << 2 | layout, t[0]), t[0]
    for time, count in counted(t):
        step, now = time - now, time
        if step >= 15:
            content += bytes(0xF0 | int(digit, 16) for digit in reversed(f"{step:x}"))
            step = 0
        content += ecf_run("B", step, count, 4)
    if layout == 2:
        return content + ecf_packed("I", [r << 12 | c << 1 | s for c, r, _, s in events.tolist()])
    content += b"".join(ecf_run("H", row, count, 5) for row, count in counted(y))
    if layout == 1:
        return content + ecf_packed("H", [a << 1 | c for a, c in zip(x, p, strict=True)])
    words = []
    for previous, column in zip([2048, *x], x, strict=False):
        if previous < column <= (words[-1] >> 5) + 5:
            words[-1] |= 32 >> column - (words[-1] >> 5)
        else:
            words.append(column << 5)
    content += np.array(words, "<u2").tobytes()
    return content + b"".join(ecf_run("B", sign, count, 7) for sign, count in counted(p))


def counted(values):
    return [(value, len(list(run))) for value, run in groupby(values)]


def ecf_run(word, value, count, count_bits):
    most = 2**count_bits - 1
    if count < most:
        return struct.pack(f"<{word}", value << count_bits | count)
    return struct.pack(f"<{word}H", value << count_bits | most, count)


def ecf_packed(word, values):
    """Four values in three words."""
    quarter, content = 2 * struct.calcsize(word), b""
    values = values + [0] * (-len(values) % 4)
    for a, b, c, d in zip(*[iter(values)] * 4, strict=True):
        first = a << quarter | b % 2**quarter
        second = b >> quarter << 2 * quarter | c % 2 ** (2 * quarter)
        third = c >> 2 * quarter << 3 * quarter | d
        content += struct.pack(f"<3{word}", first, second, third)
    return content
