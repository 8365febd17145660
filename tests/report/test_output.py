import pytest

from vitlt.errors import UserError
from vitlt.report import output
from vitlt.report.output import write_files

FIRST = {"index.html": "page", "tables.csv": "1", "plots/a.pdf": b"a"}


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("[!.]*.*")}


def test_a_second_report_replaces_the_first_and_leaves_all_else(tmp_path):
    write_files(tmp_path, FIRST)
    (tmp_path / "plots" / "mine.pdf").write_text("mine")
    (tmp_path / "tables.csv").write_text("edited")
    write_files(tmp_path, {"index.html": "new", "plots/b.pdf": b"b"})
    assert contents(tmp_path) == {
        "index.html": "new",
        "plots/b.pdf": "b",
        "plots/mine.pdf": "mine",
        "tables.csv": "edited",
    }


@pytest.mark.parametrize("earlier", [{}, FIRST])
@pytest.mark.parametrize("name", FIRST)
def test_a_file_that_vitlt_did_not_write_stops_the_whole_report(tmp_path, name, earlier):
    write_files(tmp_path, earlier)
    (tmp_path / "plots").mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=name):
        write_files(tmp_path, dict.fromkeys(FIRST, "new"))
    assert contents(tmp_path) == before


def test_a_report_that_was_cut_short_can_be_written_again(tmp_path, monkeypatch):
    write_files(tmp_path, FIRST)

    def fill_the_disk(path, content):
        path.write_bytes(content)
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(output, "write_whole", fill_the_disk)
        write_files(tmp_path, dict.fromkeys(FIRST, "second"))
    write_files(tmp_path, {"index.html": "third"})
    assert contents(tmp_path) == {"index.html": "third"}
