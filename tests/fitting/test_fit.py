import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import random_variables, write_photos

import vitlt
from vitlt.config.models import MODELS, ModelSpec, Vit
from vitlt.errors import UserError
from vitlt.fitting import features, finetuning, search
from vitlt.fitting.options import Options
from vitlt.fitting.plan import make_plan
from vitlt.fitting.reading import read
from vitlt.models import build_model
from vitlt.models.timm_weights import to_timm

CLASSES = ["<b>", "=1+1", "a_b&c"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The options for a DeiT-T that is cut down to one narrow block, with local weights."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(MODELS, "deit_t", replace(MODELS["deit_t"], shape=Vit(32, 1, 2, 1)))
        weights, model = tmp_path_factory.mktemp("weights") / "w.safetensors", build_model(ModelSpec("deit_t"), 1000)
        safetensors.numpy.save_file(to_timm(random_variables(model, 32), "deit_t"), weights)
        yield {"model": "deit_t", "weights": weights, "size": 32}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, photos, tiny):
    """The photographs with one wrong label, one copy and a class of one image, and a fit to them."""
    data = shutil.copytree(photos, tmp_path_factory.mktemp("fitted") / "data")
    (data / "=1+1" / "003.png").rename(data / "<b>" / "wrong.png")
    shutil.copy(data / "<b>" / "001.png", data / "<b>" / "copy.png")
    shutil.move(write_photos(data.with_name("more"), dict.fromkeys("abcz", 1)) / "z", data)
    return data, vitlt.fit(data, data.with_name("run"), **tiny)


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_every_image_is_learnt_from_and_scored_out_of_fold(fitted):
    data, result = fitted
    scores, (low, high) = result.scores, result.balanced_top1_interval
    assert scores["train_counts"] == [32, 14, 8, 1] and scores["groups"] == 53
    assert scores["per_class"] == [31 / 32, 1, 1, None]
    assert 0.8 < low < result.balanced_top1 == pytest.approx((31 / 32 + 2) / 3) and result.balanced_top1 < high < 1
    assert vitlt.load(result.workdir).classify(sorted(data.glob("*/000.png"))) == [*CLASSES, "z"]
    folds = {row["path"]: (row["group"], row["fold"]) for row in rows(result.workdir / "folds.csv")}
    assert folds["<b>/001.png"] == folds["<b>/copy.png"]


def test_the_wrong_label_heads_the_review_and_is_shown_on_the_page(fitted, tmp_path, cli):
    _, result = fitted
    first = rows(result.workdir / "review.csv")[0]
    assert list(first.values())[:3] == ["<b>/wrong.png", "<b>", "'=1+1"] and float(first["score"]) > 0.5
    page = result.report.read_text()
    assert "&lt;b&gt;, taken for =1+1: 1 image" in page and 'alt="heat map"' in page and "not measurable" in page
    assert "Labelled <b>&lt;b&gt;</b>, but looks like <b>=1+1</b>" in page and "'z'" in result.summary[2]
    cli("report", result.workdir, f"--out={tmp_path}")
    assert (tmp_path / "index.html").read_text().count("<h2>") == page.count("<h2>")


def test_evaluate_gives_the_same_account_and_page_of_new_images(fitted, tmp_path, cli):
    run = shutil.copytree(fitted[1].workdir, tmp_path / "run")
    new = write_photos(tmp_path / "new", dict.fromkeys(CLASSES, 4), seed=7)
    shutil.copy(new / "<b>" / "000.png", new / "<b>" / "again.png")
    (new / "=1+1" / "000.png").rename(new / "a_b&c" / "wrong.png")
    scores = json.loads(cli("evaluate", run, new, "--json").splitlines()[0])
    assert (scores["images"], scores["groups"], scores["per_class"]) == (13, 12, [1, 1, 0.8, None])
    assert not (run / "evaluations").exists()
    assert "95% interval" in cli("evaluate", run, new)
    assert "a_b&amp;c, taken for =1+1: 1 image" in (run / "evaluations" / "new" / "index.html").read_text()
    assert "no readable image that is new" in cli("evaluate", run, fitted[0], status=1)


def test_after_a_few_changes_only_new_images_are_computed_and_the_earlier_model_is_kept(
    fitted, tmp_path, tiny, monkeypatch
):
    data, run = shutil.copytree(fitted[0], tmp_path / "data"), shutil.copytree(fitted[1].workdir, tmp_path / "run")
    before, computed = rows(run / "folds.csv"), []
    assert "Nothing has changed" in vitlt.fit(data, run, **tiny).changes[0]
    (data / "<b>" / "wrong.png").rename(data / "=1+1" / "003.png")
    (data / "<b>" / "005.png").unlink()
    (write_photos(tmp_path / "new", {"<b>": 1}, seed=11) / "<b>" / "000.png").rename(data / "<b>" / "new.png")
    batches = features.split_batches
    monkeypatch.setattr(features, "split_batches", lambda d, split, *a: computed.append(split) or batches(d, split, *a))
    result = vitlt.fit(data, run, **tiny)
    assert [split.names.tolist() for split in computed] == [["<b>/new.png"]]
    assert result.changes[:3] == ["1 image added", "1 image removed", "1 image relabelled"]
    now = {row["path"]: row["fold"] for row in rows(run / "folds.csv")}
    assert all(now.get(row["path"], row["fold"]) == row["fold"] for row in before) and result.balanced_top1 == 1
    file = data / "<b>" / "000.png"
    assert np.array_equal(vitlt.load(run / "earlier" / "1").logits(file), vitlt.load(fitted[1].workdir).logits(file))


def test_a_damaged_model_is_made_again(fitted, tmp_path, tiny, cli):
    run = shutil.copytree(fitted[1].workdir, tmp_path / "run")
    (run / "model.safetensors").write_bytes(b"")
    assert "damaged" in cli("fit", fitted[0], f"--workdir={run}", *flags(tiny))
    assert vitlt.load(run).classes == [*CLASSES, "z"]


def test_a_test_folder_changes_nothing_in_the_model_and_a_run_inside_the_data_is_never_data(
    fitted, tmp_path, tiny, cli, monkeypatch
):
    shutil.copytree(fitted[0], tmp_path / "train")
    write_photos(tmp_path / "test", {"=1+1": 3, "<b>": 3}, seed=3)  # each under the other's name
    monkeypatch.chdir(tmp_path)
    assert "only for the report" in cli("fit", ".", *flags(tiny))
    assert "Nothing has changed" in cli("fit", ".", *flags(tiny))
    run, file = tmp_path / "runs" / tmp_path.name, tmp_path / "test" / "<b>" / "000.png"
    scores = json.loads((run / "result.json").read_text())
    assert (
        scores["balanced_top1"] == 0 and scores["fit"]["cross_validation"]["balanced_top1"] == fitted[1].balanced_top1
    )
    assert np.array_equal(vitlt.load(run).logits(file), vitlt.load(fitted[1].workdir).logits(file))


def test_an_operating_point_and_natural_frequencies_are_kept_in_the_model(tmp_path, photos, tiny):
    result = vitlt.fit(photos, tmp_path, normal="<b>", catch=0.8, natural_frequencies=True, **tiny)
    decisions = vitlt.load(tmp_path).decisions
    assert (decisions.operating_point.normal, decisions.operating_point.catch) == (0, 0.8)
    assert decisions.frequencies == pytest.approx(np.array([30, 15, 8]) / 53)
    assert "Catches against false alarms" in result.report.read_text()


@pytest.mark.parametrize("options,name", [({"augment": "light"}, "fine-tuned"), ({"minutes": 60}, "last blocks")])
def test_a_tuned_network_that_wins_becomes_part_of_the_model(tmp_path, photos, tiny, options, name, monkeypatch):
    monkeypatch.setattr(search, "choose", lambda candidates, folds: 1)
    monkeypatch.setattr(finetuning, "epochs_for", lambda images: 2)
    result = vitlt.fit(photos, tmp_path, **tiny, **options)
    model = vitlt.load(tmp_path)
    assert name in result.scores["fit"]["chosen"] and model.classify(sorted(photos.glob("*/000.png"))) == CLASSES
    frozen, tuned = (m.variables["params"]["backbone"]["blocks_0"] for m in model.trained.members)
    assert 0 < abs(frozen["mlp"]["fc1"]["kernel"] - tuned["mlp"]["fc1"]["kernel"]).max() < 0.01


def test_only_minutes_make_the_plan_depend_on_the_machine(photos):
    dataset = read(photos, Options())
    assert make_plan(dataset, Options(), 1) == make_plan(dataset, Options(), 1e6)
    slow, fast = (make_plan(dataset, Options(minutes=1), pace) for pace in (1, 1e6))
    assert (slow.extras, slow.tuning, fast.tuning) == ((), None, "last blocks")
    assert "dinov2_b" in [extra.model for extra in fast.extras]


@pytest.mark.parametrize(
    "counts,options,message",
    [
        ({"a": 9, "b": 2}, {}, "minimum is two classes with 3 images"),
        ({"a": 9, "b": 9}, {"normal": "a", "catch": 0.95}, "takes 59 distinct"),
        ({"sound": 9, "b": 9}, {"normal": "sond"}, "sound"),
        ({"a": 9, "b": 9}, {"minuts": 3}, "minutes"),
        ({"a": 9, "b": 9}, {"augment": "light", "finetune": False}, "no effect"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(tmp_path, counts, options, message):
    with pytest.raises(UserError, match=message):
        vitlt.fit(write_photos(tmp_path / "data", counts), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
