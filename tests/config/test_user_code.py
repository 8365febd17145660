"""Users' losses, models and words: their fields, and digests that follow every edit."""

import hashlib
import os
import sys
from functools import partial
from pathlib import Path

import pytest

from vitlt.config import build, load_config, register_loss, register_model, register_word, registry, resolve
from vitlt.config.fields import from_json
from vitlt.config.files import split_spec
from vitlt.errors import UserError
from vitlt.runs.naming import describe, folder_name

CONFIG = """
from vitlt.config import build, register_loss
{top}
@register_loss("mine")
def mine(logits, labels, targets, counts):
    {body}
def get_config(words): return build(words, source="digits", model="vit_xs")
"""


@pytest.fixture(autouse=True)
def nothing_is_left_registered_or_imported(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("vitlt.config.files._searched", [])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = [(known, dict(known)) for known in (registry.LOSSES, registry.MODELS, registry.WORDS)]
    yield
    for known, held in before:
        known.clear()
        known.update(held)
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") or vars(module).get("__path__")):
            del sys.modules[name]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))  # an edit within the second, which a .pyc does not notice


def name_and_value(folder):
    return folder_name(load_config(f"{folder / 'cfg.py'}:mine")), registry.LOSSES["mine"].function(*[None] * 4)


@pytest.mark.parametrize(
    "top,body,files",
    [
        ("from hp import G", "return G", {}),
        ("", "import hp; return hp.G", {}),
        ("from between import G", "return G", {"between.py": "from hp import G"}),
        ("from pkg import G", "return G", {"pkg/__init__.py": "from .sub import G", "pkg/sub.py": "from hp import *"}),
        (
            "from loose.a import b",
            "return b.G",
            {"loose/a/b.py": "from ..c import G", "loose/c.py": "from hp import G"},
        ),
        ("import importlib", "return importlib.import_module('hp').G", {}),
        ("import importlib", "return importlib.import_module('h' + 'p').G", {}),
        (
            "import sys; sys.path.append(__file__[:-6] + 'lib'); from far import G",
            "return G",
            {"lib/far.py": "from hp import G"},
        ),
    ],
)
def test_an_edit_to_any_imported_module_is_a_new_run_and_takes_effect(tmp_path, top, body, files):
    write(tmp_path, files | {"cfg.py": CONFIG.format(top=top, body=body), "hp.py": "G = 1"})
    first = name_and_value(tmp_path)
    write(tmp_path, {"hp.py": "G = 2"})
    second = name_and_value(tmp_path)
    assert (first[1], second[1]) == (1, 2) and first[0] != second[0]
    write(tmp_path, {"hp.py": "G = 1"})
    assert name_and_value(tmp_path) == first


def test_the_digest_is_the_released_one_and_ignores_files_that_are_not_imported(tmp_path):
    text = CONFIG.format(top="import hp", body="return hp.G")
    write(tmp_path, {"cfg.py": text, "hp.py": "G = 1", "plots.py": "unused = 1"})
    digests = registry.code_digests(load_config(f"{tmp_path / 'cfg.py'}:mine"))
    assert digests == {"loss": hashlib.sha256(f"{text}G = 1".encode()).hexdigest()}


def test_two_folders_modules_of_one_name_are_not_confused(tmp_path):
    for value in "12":
        write(
            tmp_path / value, {"cfg.py": CONFIG.format(top="from hp import G", body="return G"), "hp.py": f"G={value}"}
        )
    assert [name_and_value(tmp_path / value)[1] for value in "121"] == [1, 2, 1]


def test_the_arguments_that_made_a_loss_are_part_of_it(tmp_path):
    text = CONFIG.format(top="from maker import make", body="pass") + "register_loss('mine')(make(%d))"
    write(tmp_path, {"cfg.py": text % 1, "maker.py": "make = lambda g: lambda *four: g"})
    first = name_and_value(tmp_path)[0]
    write(tmp_path, {"cfg.py": text % 2})
    assert name_and_value(tmp_path)[0] != first


CELL = """
import numpy as np
from vitlt.methods import Objective
GAMMA, TABLE, unused = 1, np.zeros(2000), 0
def helper(): return GAMMA
def make(scale): return lambda logits, labels, targets, counts: scale * helper() * TABLE
class Mine(Objective):
    def __call__(self, batch): return self.part()
    def part(self): return helper()
"""


@pytest.mark.parametrize(
    "loss,edit,changes",
    [
        ("make(1)", "GAMMA = 2", True),
        ("make(1)", "TABLE[1000] = 1", True),
        ("make(1)", "def helper(): return -GAMMA", True),
        ("make(1)", "register(make(2))", True),
        ("make(1)", "unused = 1; register(make(1))", False),
        ("Mine", "GAMMA = 2", True),
        ("Mine", f"{CELL}\nregister(Mine)", False),
        ("Mine", f"{CELL.replace('return helper()', 'return 2')}\nregister(Mine)", True),
    ],
)
def test_in_a_notebook_the_digest_follows_globals_and_closures(monkeypatch, loss, edit, changes):
    notebook = type(sys)("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    notebook.register, config = register_loss("mine"), build("loss.name=mine", source="digits", model="vit_xs")
    exec(f"{CELL}\nregister({loss})", vars(notebook))
    before = registry.code_digests(config)
    exec(edit, vars(notebook))
    assert (registry.code_digests(config) != before) == changes


@pytest.mark.parametrize("name", ["drw", "drw160", "la", "best", "resnet32"])
def test_a_built_in_word_cannot_be_replaced(name):
    for register in (register_loss(name), register_model(name, recipe="vit_xs"), lambda _: register_word(name, {})):
        with pytest.raises(UserError, match="vitlt's own words"):
            register(len)


def test_ones_own_name_takes_its_latest_meaning():
    register_loss("mine")(lambda *four: 0)
    register_word("mine", {"epochs": 7})
    config = build("mine", source="digits", model="vit_xs")
    assert (config.epochs, config.loss.name) == (7, "ce")


def configured(words):
    register_loss("mine")(lambda logits, labels, targets, counts, *, alpha=0.1, gamma=2, mode="a": 0)
    register_model("wide", recipe="vit_xs")(lambda classes, *, width=64: None)
    return resolve(build(words, source="digits", model="vit_xs"))


def test_hyperparameters_are_config_fields_with_their_own_defaults():
    config = configured("loss.alpha=1,model.width=8,mine,wide")
    assert (config.loss.alpha, config.loss.gamma, config.loss.mode, config.model.width) == (1.0, 2.0, "a", 8)
    assert describe(config) == "digits-wide-mine-loss.alpha=1-model.width=8-30epochs-seed0"
    assert folder_name(configured("mine")) == folder_name(configured("mine,loss.alpha=0.1"))
    assert folder_name(configured("mine"))[-8:] != folder_name(configured("mine,loss.alpha=0.3"))[-8:]
    assert configured("focal").loss.gamma == 1 and "alpha" not in configured("focal").loss


def test_a_run_with_hyperparameters_opens_without_its_code():
    saved = configured("mine,loss.alpha=0.3").to_dict()
    registry.LOSSES.clear()
    assert from_json(saved).loss.alpha == 0.3


@pytest.mark.parametrize(
    "words,message",
    [
        ("la,loss.alpha=0.3", "no effect with the loss la"),
        ("mine,loss.alfa=0.3", "Did you mean 'loss.alpha'"),
        ("mine,loss.alpha=nan", "finite"),
        ("wide,model.width=1.5", "whole number"),
    ],
)
def test_a_wrong_hyperparameter_is_refused(words, message):
    with pytest.raises(UserError, match=message):
        configured(words)


def test_a_hyperparameter_needs_a_default_and_a_free_name():
    with pytest.raises(UserError, match="needs a default"):
        register_loss("mine")(lambda *, alpha: 0)
    with pytest.raises(UserError, match="another name"):
        register_loss("mine")(lambda *, smoothing=0.1: 0)
    register_loss("mine")(partial(lambda logits, smoothing, table=None: 0, smoothing=0.1))
    assert not registry.LOSSES["mine"].fields


@pytest.mark.parametrize("file", [r"C:\me\cfg.py", "d:/me/cfg.py"])
def test_a_drive_letter_is_part_of_the_file(monkeypatch, file):
    monkeypatch.setattr(Path, "is_file", lambda path: path == Path(file))
    assert split_spec(rf"{file}:drw,distill=C:\runs\a") == (Path(file).resolve(), r"drw,distill=C:\runs\a")
