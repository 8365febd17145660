"""Writes a report's files into a folder that may hold other people's, and touches only what vitlt wrote."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from vitlt.errors import UserError, itemise
from vitlt.runs.folder import read_json, write_json
from vitlt.system.paths import make_own_folder, write_whole

_LEDGER = ".vitlt-report.json"  # each file's name, and the digests that it may have

# Format 1 kept no ledger. Its files are known by name and content, beside a page that is known to be its own.
_FORMAT_1 = {
    r"index\.html": rb"\s*<!doctype html>.*<h1>vitlt report: ",
    r"(tables|per_class)\.md": rb"\Z|## [^\n]*\n\n\| ",
    r"(tables|per_class)\.tex": rb"\Z|\\begin\{table\}\n\\centering\n\\caption",
    r"(tables|differences|per_class)\.csv": rb"\Z|table,row,(column|against),|run,top1,|class,train_images,",
    r"plots/\d+-[a-z0-9-]*(by-method|to-tail|class-sizes|training-loss|during-training|first-phase|weight-norms"
    r"|calibration|confusion)\.pdf": rb"%PDF.*Matplotlib",
}


def write_files(out: Path, files: Mapping[str, str | bytes]) -> None:
    """`files` are by path within `out`. Files of an earlier report that this one lacks are removed."""
    contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    ours = _ours(out)
    taken = [name for name in contents if name not in ours and (out / name).exists(follow_symlinks=False)]
    folders = {out, *((out / name).parent for name in contents)}
    taken += [str(folder) for folder in folders if folder.exists(follow_symlinks=False) and not folder.is_dir()]
    if taken:
        cure = "Move them, or run `vitlt report` with another --out"
        raise UserError(itemise(f"A report in {out} would replace files that vitlt did not write. {cure}", taken, 5))
    for folder in sorted(folders):
        make_own_folder(folder)
    digests = {name: [_digest(content)] for name, content in contents.items()}
    # If this process is killed part of the way, the old files and the new are both still known.
    write_json(out / _LEDGER, {name: ours.get(name, []) + digests.get(name, []) for name in ours | digests})
    for name, content in contents.items():
        write_whole(out / name, content)
    for name in ours.keys() - contents.keys():
        (out / name).unlink()
    write_json(out / _LEDGER, digests)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _ours(out: Path) -> dict[str, list[str]]:
    """The files that are as vitlt left them. One that has been edited is the user's."""
    if not (out / _LEDGER).is_file():
        return _format_1_files(out)
    ledger = read_json(out / _LEDGER, "Delete the report's files and this one, or use another --out.")
    found = {name: _digest(path.read_bytes()) for name, path in _plain_files(out).items() if name in ledger}
    return {name: [digest] for name, digest in found.items() if digest in str(ledger[name])}


def _plain_files(out: Path) -> dict[str, Path]:
    paths = [*out.glob("*"), *out.glob("*/*")]
    return {path.relative_to(out).as_posix(): path for path in paths if path.is_file(follow_symlinks=False)}


def _format_1_files(out: Path) -> dict[str, list[str]]:
    found = {
        name: [_digest(content)]
        for name, path in _plain_files(out).items()
        for names, start in _FORMAT_1.items()
        if re.fullmatch(names, name) and re.match(start, content := path.read_bytes(), re.DOTALL)
    }
    return found if "index.html" in found else {}
