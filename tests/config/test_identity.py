"""What a run's name shows, and what its digest must and must not follow."""

import json

import pytest
from config_reference import PAGE, current_page
from helpers import ROOT

from vitlt.config import load_config
from vitlt.config.fields import from_json
from vitlt.runs.identity import differences, settings
from vitlt.runs.naming import describe, folder_name, is_name_of


def test_the_page_of_fields_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "Run python scripts/config_reference.py"


@pytest.mark.parametrize(
    "spec,released",
    [
        ("cifar10_lt:resnet32,drw", "cifar10-rho100-resnet32-drw160-beta0.9999-seed0-42ab54cc"),
        ("cifar10_lt:deit_t,fr_sa", "cifar10-rho100-deit_t-fr_sa240-beta0.999-seed0-44e73719"),
        ("cifar10_lt:vit_xs,la,tau=0.5", "cifar10-rho100-vit_xs-la-seed0-a32cc732"),
        ("digits_lt:crt,val", "digits-rho100-vit_xs-crt-30epochs-seed0-e365268c"),
        ("imagenet_lt:deit_s", "imagenet_lt-deit_s-ce-seed0-9a84f10d"),
        ("custom:deit_t,input.whole_frame=False", "custom-deit_t-ce-seed0-66bce87c"),
    ],
)
def test_a_folder_that_the_released_version_named_is_found(tmp_path, spec, released):
    (tmp_path / released).mkdir()
    assert folder_name(load_config(spec), within=tmp_path) == released and is_name_of(released, load_config(spec))
    other = load_config(spec, {"seed": "1"})
    assert folder_name(other, within=tmp_path) == folder_name(other) and not is_name_of(released, other)


def test_a_config_saved_before_a_field_existed_is_the_same_run():
    saved = from_json(json.loads((ROOT / "tests" / "format_1" / "config.json").read_text())["config"])
    today = load_config("digits_lt:resnet32,rw,epochs=5,optim.name=sgd,optim.lr=0.05")
    assert differences(settings(saved), settings(today)) == []


def test_a_later_field_counts_once_it_leaves_its_default():
    words = ["proco", "proco,loss.temperature=0.1", "proco,loss.temperature=0.2", "proco,step"]
    digests = [folder_name(load_config(f"digits_lt:{each}"))[-8:] for each in words]
    assert digests[0] == digests[1] and len(set(digests)) == 3


@pytest.mark.parametrize(
    "words,name",
    [
        ("la", "la"),
        ("la,tau=0.5", "la-tau0.5"),
        ("posthoc_la,tau=2", "posthoc_la-tau2"),
        ("best", "la-rs-best"),
        ("best,tau=1", "la-rs-best-tau1"),
        ("optim.lr=0.01,optim.clip=None", "ce-optim.clip=None-optim.lr=0.01"),
        ("native,balanced_val", "ce-native-balanced_val"),
        ("sade", "sade"),
        ("mislas,sam", "mislas-sam"),
        ("optim.sam=0.8", "ce-optim.sam=0.8"),
        ("pretrained,lift", "la-pretrained-lift-10epochs"),
    ],
)
def test_a_name_shows_each_value_that_departs_from_the_recipe(words, name):
    assert describe(load_config(f"cifar10_lt:{words}")) == f"cifar10-rho100-deit_t-{name}-seed0"


def test_a_name_is_one_short_folder_whatever_the_values():
    name = folder_name(load_config("custom", {"data.label_column": "../a b/" * 60, "input.mean": "(0.5,0.5,0.5)"}))
    assert len(name) < 200 and not set(name) & set("/\\ ()")
