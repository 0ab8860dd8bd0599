"""Tables of events, as people really save them."""

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crest_plugin as crest
from crest_plugin.readers import arrays, text
from crest_plugin.readers.recordings import open_recording
from tests.recordings import noise

EVENTS = noise(2000, (240, 180), 200_000)


def rows(form, end="\n"):
    return "".join(
        form.format(x=x, y=y, us=t, ms=t / 1e3, s=t / 1e6, p=p, sign=2 * p - 1, flag=bool(p), i=i)
        + end
        for i, (x, y, t, p) in enumerate(EVENTS.tolist())
    )


TEXTS = {
    "bare": rows("{s:.9f} {x} {y} {p}"),
    "shortest floats": rows("{s} {x} {y} {p}"),
    "exponents": rows("{s:.18e} {x:.18e} {y:.18e} {p:.18e}"),
    "aligned, signed": rows("{x:5} {y:5}  {us:9} {sign:+}"),
    "tabs, CRLF, blank lines": "\r\n" + rows("{x}\t{y}\t{p}\t{us}", "\r\n\r\n"),
    "old Mac": rows("{us},{x},{y},{p}", "\r"),
    "header in capitals": "\ufeffY, X, Polarity, Timestamp\n" + rows("{y}, {x}, {sign}, {us}"),
    "comment header": "# Recorded on Monday\n# t x y p\n" + rows("{s:.6f} {x} {y} {p}") + "# end\n",
    "milliseconds": "time (ms) x y p\n" + rows("{ms} {x} {y} {p}"),
    "nanoseconds": "t_ns;x;y;pol\n" + rows("{us}000;{x};{y};{p}"),
    "decimal comma": "t;x;y;p\n" + rows("{s:.6f};{x};{y};{p}").replace(".", ",") + ";;;\n",
    "quoted": 'Title,,,\n"t","x","y","on"\n' + rows('"{us}","{x}","{y}","{flag}"'),
    "index column": ",t,x,y,p\n" + rows("{i},{us},{x},{y},{p}"),
    "trailing commas": "t,x,y,p,\n" + rows("{us},{x},{y},{p},"),
    "size first": "240 180\n" + rows("{s:.6f} {x} {y} {p}"),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_gives_the_same_events(tmp_path, name, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 30_000)
    (tmp_path / "a.CSV").write_bytes(TEXTS[name].encode())
    recording = open_recording(tmp_path / "a.CSV")
    np.testing.assert_array_equal(recording.events(), EVENTS)
    assert recording.sensor_size == ((240, 180) if name == "size first" else None)


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        (rows("{ms} {x} {y} {p}"), {"time_unit": "ms"}),
        (rows("{ms:.6f} {x} {y} {p}"), {"time_unit": "ms"}),
        (rows("{us}000 {x} {y} {p}"), {"time_unit": "ns"}),
        (rows("{us} {y} {x} {p}"), {"columns": "t,y,x,p"}),
        (rows("{i} {us} {x} {y} {p}"), {"columns": "_txyp"}),
        ("when,y,x,sense\n" + rows("{us},{y},{x},{p}"), {"columns": "tyxp"}),
    ],
    ids=range(6),
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, content, hint):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(ValueError, match=rf"a\.txt is ambiguous.*{next(iter(hint))}="):
        crest.read_events(tmp_path / "a.txt")
    np.testing.assert_array_equal(crest.read_events(tmp_path / "a.txt", **hint), EVENTS)


@pytest.mark.parametrize("form", ["{ms:.0f} {x} {y} {p}", "{s:.3f} {x} {y} {p}"])
def test_times_rounded_to_milliseconds_are_not_misread(tmp_path, form):
    (tmp_path / "a.txt").write_text(rows(form))
    with pytest.raises(ValueError, match="time unit"):
        crest.read_events(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXTS["bare"][:-5], "line 2000 of"),
        ("t,x,y,p\n1,2,,1\n5,6,7,0\n", "line 2 of"),
        ("t,x,y,p\n1,2,?,1\n5,6,7,0\n", "line 2 of"),
        ("t,x,y,p\n#VALUE!,2,3,1\n5,6,7,0\n", "line 2 of"),
        ("t,x,y,p\n1,2,3,1\n\n5,six,7,0\n", "line 4 of"),
        ("t,x,y,p\n1,2,3,1\nnan,6,7,0\n", "t holds NaN"),
        ("t,x,y,p\n1,2,3,4\n", "p must be"),
        ("t,x,y,p\n1,2.5,3,1\n", "x must be whole"),
        ("t,x,y,p\n", "has no events"),
        ("60000 60000\n1 2 3 1\n", "past the limit"),
    ],
    ids=range(10),
)
def test_faults_in_text_are_named(tmp_path, content, message):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(ValueError, match=message):
        crest.read_events(tmp_path / "a.txt")


@given(st.text('0123456789 ,;.\t\n-e#"txypnaif', max_size=60) | st.text(max_size=20))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzz.txt"
    for start in ("", "t x y p\n7 1 2 1\n"):
        path.write_text(start + content, "utf-8")
        try:
            outcome = set(crest.read_events(path)["p"]) <= {0, 1}
        except ValueError as error:
            outcome = "fuzz.txt" in str(error)
        assert outcome


def test_arrays_in_each_usual_form(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK", 1500)
    x, y, t, p = (EVENTS[name].astype(np.int64) for name in "xytp")
    np.save(tmp_path / "plain.npy", np.stack([t, x, y, p]).T)
    np.savez(tmp_path / "one.npz", event_data=np.stack([x, y, t / 1e6, 2 * p - 1], axis=1))
    with h5py.File(tmp_path / "columns.h5", "w") as file:
        for name, column in {"xs": x, "ys": y, "ts": t, "ps": p > 0}.items():
            file.create_dataset(f"events/{name}", data=column, **hdf5plugin.Blosc())
        file["t_offset"] = 0
    with h5py.File(tmp_path / "two.hdf5", "w") as file:
        file["left/events"], file["right/events"] = EVENTS[:5], EVENTS
    for name in ("plain.npy", "one.npz", "columns.h5"):
        np.testing.assert_array_equal(crest.read_events(tmp_path / name), EVENTS)
    with pytest.raises(ValueError, match=r"'left/events', 'right/events'; pass --group"):
        crest.read_events(tmp_path / "two.hdf5")
    np.testing.assert_array_equal(crest.read_events(tmp_path / "two.hdf5", group="right"), EVENTS)


def test_the_real_text_file(real_data):
    path = real_data / "formats/events_chunk.txt"
    events, (t, *others) = crest.read_events(path), np.loadtxt(path).T
    np.testing.assert_array_equal([events[name] for name in "txyp"], [(t * 1e6).round(), *others])
