from crest_plugin.text_table import TextTable


def test_columns_align_and_names_stay_text():
    rows = [("Layer", "n"), ("[bold]a[/]:smile:", "1"), ("层", "1,000")]
    assert TextTable(rows, ["[red]A note."], left=1).text().splitlines() == [
        "Layer                  n",
        "------------------ -----",
        "[bold]a[/]:smile:      1",
        "层                 1,000",
        "",
        "[red]A note.",
    ]


def test_the_terminal_neither_cuts_nor_colours_a_table(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    name = "a long name " * 50 + "end"
    header, _, row = TextTable([("Layer", "n"), (name, "1")], (), left=1).text().splitlines()
    assert (header.split(), row) == (["Layer", "n"], f"{name}  1")
