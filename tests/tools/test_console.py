from rich.console import Console

from cil.tools import console


def test_a_table_that_is_too_wide_breaks_no_word(monkeypatch, capsys):
    monkeypatch.setattr(console, "output", Console(width=80))
    columns = "Class", "Label", "First step", "Images with it", "Prototypes", "Fewest images", "Bytes"
    console.print_table(columns, [("Corrections", 1, 1, 16, 3, 13, 141_824)])
    assert set(capsys.readouterr().out.split()) >= {"Corrections", "141,824", *" ".join(columns).split()}
