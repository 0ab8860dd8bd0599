"""Tables of events, as people really save them."""

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crest_plugin as crest
from crest_plugin.readers import arrays, text
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recordings import open_recording
from tests.recordings import noise, write_dat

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
    "row and column": "time,row,col,sign\n" + rows("{us},{y},{x},{sign}"),
    "pixel_y first": "timestamp,pixel_y,pixel_x,polarity\n" + rows("{us},{y},{x},{p}"),
    "camel case": "posY\tposX\ttimeMs\tpol\n" + rows("{y}\t{x}\t{ms}\t{p}"),
    "unit beside long names": "time_ms,pixel_x,pixel_y,polarity\n" + rows("{ms},{x},{y},{p}"),
    "unit in a comment": "# Timestamps are in ms.\n# exposure time: 9 s\n"
    + rows("{ms} {x} {y} {p}"),
    "a sentence": "#!events.txt\n# Format is time (float s), y, x, polarity (0=off, 1=on) as in\n"
    "# Creation time: clock() 1700000000000\n" + rows("{s:.8f}77 {y} {x} {p}"),
    "words": "x,y,t,p,label\n" + rows("{x},{y},{us},{p},on a {flag} road") + ",,,,\n",
    "words between tabs": "note\tt\tx\ty\tp\n" + rows("a car\t{us}\t{x}\t{y}\t{p}"),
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
        ("when,v,u,sense\n" + rows("{us},{y},{x},{p}"), {"columns": "tyxp"}),
        ("# Zeit;Zeile;Spalte;Art\n" + rows("{us};{y};{x};{p}"), {"columns": "tyxp"}),
        ("t_ms,a,b,p\n" + rows("{ms},{x},{y},{p}"), {"columns": "txyp"}),
        (rows("{x},{y},{us},{p},car"), {"columns": "xytp_"}),
    ],
    ids=range(10),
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
        ("0,,,1\n5,6,7,0\n", "line 1 of"),
        ("t,x,y,p\n100,30,,\n\n5,6,7,0\n", "line 2 of"),
        ("t,x,y,p,label\n1,2,3,1,a\n4,5,6,1,a7,8,9,0,b\n", "line 3 of"),
        ("t_us;x;y;p\n581;2;3;1\n20.116;6;7;0\n", "thousands separators"),
    ],
    ids=range(14),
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


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"time,row,col,sign\n100,3,70,1\n", (70, 3, 100, 1)),
        (b"# each row has seconds, x, y, sign\n0.009999999776482582 5 9 1\n", (5, 9, 10_000, 1)),
        (b"t_s,x,y,p\n2,5,9,1\n", (5, 9, 2_000_000, 1)),
        (b"Time (s),x,y,p\n2,5,9,1\n", (5, 9, 2_000_000, 1)),
        (b"times,x,y,p\n2,5,9,1\n", (5, 9, 2, 1)),
        ("time (µs),x,y,p\n2,5,9,1\n".encode("cp1252"), (5, 9, 2, 1)),
    ],
)
def test_one_event_under_a_header(tmp_path, content, expected):
    (tmp_path / "a.txt").write_bytes(content)
    assert crest.read_events(tmp_path / "a.txt").tolist() == [expected]


@given(st.permutations(["x", "y", "ms", "p", "flag", "i"]), st.sampled_from(",;\t |"))
def test_a_header_decides_in_any_order(tmp_path_factory, order, delimiter):
    names = {"x": "pixel_x", "y": "Row", "ms": "t[ms]", "p": "sign", "flag": "seen", "i": "n"}
    body = rows(delimiter.join(f"{{{key}}}" for key in order)).splitlines()[:9]
    path = tmp_path_factory.getbasetemp() / "order.csv"
    path.write_text("\n".join([delimiter.join(names[key] for key in order), *body]))
    np.testing.assert_array_equal(crest.read_events(path), EVENTS[:9])


def test_metavisions_csv_states_its_sensor(tmp_path):
    (tmp_path / "a.csv").write_text("%geometry:1280,720\n" + rows("{x},{y},{p},{us}"))
    recording = open_recording(tmp_path / "a.csv")
    assert recording.sensor_size == (1280, 720)
    np.testing.assert_array_equal(recording.events(), EVENTS)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_refused_and_never_skipped(tmp_path, encoding):
    (tmp_path / "a.txt").write_text(TEXTS["bare"], encoding)
    assert text.is_table(tmp_path / "a.txt")
    with pytest.raises(ValueError, match=r"a\.txt is UTF-16"):
        crest.read_events(tmp_path / "a.txt")


def test_a_readme_is_no_table_but_an_empty_file_may_have_been(tmp_path):
    (tmp_path / "a.txt").write_text("Columns: t x y p\n| 0 | car | 100 | day |\n")
    (tmp_path / "b.txt").touch()
    assert [text.is_table(tmp_path / name) for name in ("a.txt", "b.txt")] == [False, True]


def test_arrays_with_other_columns_or_names(tmp_path):
    np.save(tmp_path / "a.npy", [[5, 9, 1, 10, 0], [7, 3, 0, 20, 1]])
    fields = [(name, "i8") for name in ("u", "v", "sense", "when_ms", "id")]
    np.save(tmp_path / "b.npy", np.array([(5, 9, 1, 10, 0), (7, 3, 0, 20, 1)], fields))
    for name, scale in {"a.npy": 1, "b.npy": 1000}.items():
        with pytest.raises(ValueError, match="--columns"):
            crest.read_events(tmp_path / name)
        events = crest.read_events(tmp_path / name, columns="xypt_")
        assert events.tolist() == [(5, 9, 10 * scale, 1), (7, 3, 20 * scale, 0)]


def test_hdf5_states_an_offset_or_a_unit(tmp_path):
    with h5py.File(tmp_path / "dsec.h5", "w") as file:
        for name, column in {"x": [5, 7], "y": [9, 3], "t": [0, 20], "p": [1, 0]}.items():
            file[f"events/{name}"] = np.uint32(column)
        file["t_offset"], file["ms_to_idx"] = 49_599_300_523, [0]
    assert crest.read_events(tmp_path / "dsec.h5")["t"].tolist() == [49_599_300_523, 49_599_300_543]
    with h5py.File(tmp_path / "dsec.h5", "a") as file:
        del file["t_offset"]
        file["events/t"].attrs["units"] = np.bytes_("ms")
    assert crest.read_events(tmp_path / "dsec.h5")["t"].tolist() == [0, 20_000]


def test_hdf5_is_blamed_only_for_its_own_faults(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file["events"] = EVENTS
    with pytest.raises(KeyError, match="our bug"), arrays.hdf5_file(path):
        raise KeyError("our bug")
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(ValueError, match=r"a\.h5 is cut short"):
        crest.read_events(path)
    path.write_text(TEXTS["bare"])
    with pytest.raises(ValueError, match=r"a\.h5 is damaged"):
        crest.read_events(path)


def test_one_set_of_options_serves_every_format(tmp_path):
    hints = Hints("txyp", "ms", "left", "stored")
    assert hints.for_file("a.H5") == hints
    assert hints.for_file("a.csv") == Hints("txyp", "ms", None, "stored")
    path = write_dat(tmp_path / "a.dat", EVENTS)
    np.testing.assert_array_equal(open_recording(path, hints.for_file(path)).events(), EVENTS)
    with pytest.raises(ValueError, match=r"a\.dat is no table"):
        crest.read_events(path, time_unit="ms")
