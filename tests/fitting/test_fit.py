import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from helpers import random_variables

import vitlt
from vitlt.config.models import MODELS, Vit
from vitlt.fitting.probe import fit_probe
from vitlt.models import ModelSpec, build_model
from vitlt.models.timm_weights import to_timm
from vitlt.runs.folder import RunDir


def two_gaussians(counts, seed):
    labels = np.repeat([0, 1], counts)
    return np.random.RandomState(seed).randn(len(labels), 2).astype(np.float32) + 2 * labels[:, None] * np.float32(
        [1, 0]
    ), labels


@pytest.mark.parametrize("balanced,boundary", [(True, 1.0), (False, 1 + np.log(20) / 2)])
def test_the_probe_finds_the_bayes_boundary_for_its_aim(balanced, boundary):
    counts = np.array([10_000, 500])
    probe = fit_probe(two_gaussians(counts, 0), two_gaussians(counts // 10, 1), balanced)
    slope, offset = np.diff(probe.head["kernel"][0]), np.diff(probe.head["bias"] - probe.tau * np.log(counts))
    assert -offset / slope == pytest.approx(boundary, abs=0.15)


@pytest.fixture
def weights(tmp_path, monkeypatch):
    """A local weights file for a DeiT-T that is cut down to one narrow block."""
    monkeypatch.setitem(MODELS, "deit_t", replace(MODELS["deit_t"], shape=Vit(32, 1, 2, 1)))
    variables = random_variables(build_model(ModelSpec("deit_t"), 1000), 224)
    safetensors.numpy.save_file(to_timm(variables, "deit_t"), tmp_path / "weights.safetensors")
    return tmp_path / "weights.safetensors"


@pytest.mark.parametrize("flags", [["--no-finetune"], ["--augment=light", "--natural_frequencies"]])
def test_fit_leaves_a_run_and_a_report_on_images_that_no_choice_touched(tmp_path, photos, weights, cli, flags):
    arguments = "fit", photos, f"--workdir={tmp_path / 'run'}", "--model=deit_t", f"--weights={weights}", "--size=32"
    printed = cli(*arguments, *flags)
    assert "Expected time" in printed and ("plain accuracy" if flags[1:] else "balanced accuracy: every") in printed
    run = RunDir(tmp_path / "run")
    assert run.result()["balanced_top1"] == 1 and run.result()["test_counts"] == [6, 3, 2]
    assert ("fine-tuned" in json.loads((run.path / "fit.json").read_text())["candidates"]) == bool(flags[1:])
    assert vitlt.load(run.path).classify(sorted(photos.glob("*/000.png"))) == ["<b>", "=1+1", "a_b&c"]
    assert "95% interval" in (run.path / "report" / "index.html").read_text("utf-8")
    assert "with other size" in cli(*arguments, *flags, "--size=48", status=1)
