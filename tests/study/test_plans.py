import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitlt.config import load_config
from vitlt.errors import UserError
from vitlt.runs.naming import folder_name
from vitlt.runs.paper import paper_runs
from vitlt.study import Claim, Finding, Table, dry_run, forecast, local
from vitlt.study.flops import forward_flops
from vitlt.study.load import load_study
from vitlt.study.runner import Work
from vitlt.study.tree import plan_tree


def epochs_of(configs):
    return sum(branch.epochs for root in plan_tree(configs) for branch in root.walk())


def by_name(specs):
    return {folder_name(config): config for config in map(load_config, specs)}


@pytest.mark.parametrize("number", range(1, 11))
def test_each_table_has_exactly_its_published_runs(number):
    published = {folder_name(load_config(run.spec)): run.top1 for run in paper_runs() if number in run.tables}
    (table,) = load_study(f"table{number}").tables
    assert len(table.cells) == len(published) and not table.departures
    assert {cell.runs["0"]: cell.paper for cell in table.cells} == published


def test_the_paper_is_115_runs_and_one_sets_16_vit_runs_are_2200_epochs():
    assert len(load_study("paper").configs) == 115
    configs = load_study("paper:cifar10,rho=100,deit_t").configs
    assert (len(configs), epochs_of(configs)) == (16, pytest.approx(2200))


CHANGES = """
    seed=1 rho=50 epochs=299 batch_size=64 precision=float32 optim.lr=0.01 optim.weight_decay=0 optim.clip=1
    optim.eps=1e-6 schedule.warmup=4 schedule.final_lr=0 augment.mixup=0.2 augment.magnitude=5 augment.flip=False
    data.repeats=1 model.drop_path=0 model.pool=mean input.size=192 loss.smoothing=0 val equal_size native rs
"""
FROM_THE_FIRST_STEP = st.sampled_from(CHANGES.split())


@given(st.sets(FROM_THE_FIRST_STEP, min_size=1, max_size=2), st.sampled_from(["drw", "drw160", "fr_sa", "crt"]))
def test_runs_that_differ_from_the_first_step_share_nothing(changes, method):
    roots = plan_tree(by_name([f"cifar10_lt:{method}", f"cifar10_lt:{method},{','.join(changes)}"]))
    assert [len(root.runs) for root in roots] == [1, 1]


@pytest.mark.parametrize(
    "ours,theirs,epochs",
    [
        ("ce", "drw", 360),
        ("drw", "drw,beta=0.9", 360),
        ("drw160", "drw240", 440),
        ("ce", "fr_all", 300),
        ("rw", "ce", 600),
        ("drw", "drw,crt", 315),
        ("tau_norm", "posthoc_la", 300),
    ],
)
def test_two_runs_share_everything_before_they_first_differ(ours, theirs, epochs):
    assert epochs_of(by_name([f"cifar10_lt:{ours}", f"cifar10_lt:{theirs}"])) == pytest.approx(epochs)


def test_words_shrink_a_table_and_the_departure_is_recorded():
    study = load_study("table2:cifar10,rho=100,vit_xs,epochs=30,seeds=2,model.drop_path=0")
    (table,) = study.tables
    assert [cell.model for cell in table.cells] == ["resnet32", "resnet32", "vit_xs", "vit_xs"] and len(
        study.configs
    ) == 8
    assert {"epochs is 30, not 300", "model.name is vit_xs, not deit_t"} <= set(table.departures)


def test_own_data_is_subsampled_only_on_request():
    assert {config.data.rho for config in load_study("table3:custom").configs.values()} == {None}
    (table,) = load_study("table3:custom,rho=20").tables
    assert {(cell.rho, cell.paper, cell.column) for cell in table.cells} == {(20, None, "Your data ρ=20")}


@pytest.mark.parametrize("name", ["equal_size", "start_epoch", "classifier_only", "slow_embedding", "methods"])
def test_each_further_study_has_a_distinct_run_in_every_cell(name):
    (table,) = load_study(f"{name}:digits,rho=10").tables
    runs = [cell.runs["0"] for cell in table.cells if not cell.candidates]
    assert len(set(runs)) == len(runs) >= 5


@pytest.mark.parametrize(
    "spec,message",
    [
        ("table3:seeds=0", "seeds="),
        ("table3:cifar", "Unknown word"),
        ("table4:beta=0.5", "sets reweight.beta itself"),
        ("table1:beta=0.9", "no effect"),
        ("table3:epochs=3,epochs=4", "twice"),
    ],
)
def test_bad_study_words_are_refused(spec, message):
    with pytest.raises(UserError, match=message):
        load_study(spec)


@pytest.mark.parametrize(
    "table,message",
    [
        (Table("Mine", ["ce"], metrics=["fews"]), "Did you mean 'few'"),
        (Table("Mine", ["ce"], metrics=[]), "empty"),
        (Table("Mine", []), "at least one row"),
        (Table("Mine", ["ce", "drw"], findings=[Finding("", [Claim.beats("drv", "ce")])]), "Did you mean 'drw'"),
    ],
)
def test_a_mistake_in_a_table_is_found_before_any_training(table, message):
    with pytest.raises(UserError, match=message):
        load_study(table)


@pytest.mark.parametrize("spec", ["table3:digits", "table4:cifar100", "table3:cifar10,step"])
def test_the_papers_figures_are_not_set_beside_other_data(spec):
    assert {cell.paper for cell in load_study(spec).tables[0].cells} == {None}


@pytest.mark.parametrize(
    "spec,multiply_adds",
    [("cifar10_lt:resnet32", 0.069e9), ("imagenet:resnet50", 4.1e9), ("imagenet:deit_s", 4.6e9)],
)
def test_flops_are_the_published_ones(spec, multiply_adds):
    assert forward_flops(load_config(spec)) == pytest.approx(2 * multiply_adds, rel=0.01)


def test_the_forecast_counts_shared_work_once_and_a_frozen_body_as_a_forward_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(forecast, "matrix_flops_per_second", lambda: 1e11)
    forward_passes = 97 * 128 * (160 * 3 + 40 * 3 + 40 * 3 + 40)  # 12,406 images make 97 batches
    hours = forward_passes * forward_flops(load_config("cifar10_lt:resnet32")) / 0.7e11 / 3600
    table = Table("Mine", ["ce", "drw", "fr_sa", "fr_all"], words="resnet32,rho=100")
    assert f"Forecast, not a measurement: about {hours:.1f} hours" in dry_run(table, tmp_path)


def test_a_dry_run_imports_neither_jax_nor_scipy():
    program = "import sys, vitlt.study as s; s.dry_run('reproduce'); print({'jax', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    "specs,cores,free_gb,jobs",
    [
        (["cifar10_lt:quick", "cifar10_lt:resnet32", "digits_lt:vit_xxs"], 8, 64, 3),
        (["cifar10_lt:quick"] * 5, 4, 64, 4),
        (["cifar10_lt:quick"] * 5, 4, 7, 2),
        (["cifar10_lt:quick"] * 5, 4, 1, 1),
        (["cifar10_lt:quick", "cifar10_lt:deit_t"], 8, 64, 1),
        (["cifar10_lt:resnet32,input.size=64"] * 2, 8, 64, 1),
        (["custom:quick"] * 2, 8, 64, 1),
        ([], 8, 64, 1),
    ],
)
def test_a_cpu_trains_only_small_runs_side_by_side_and_only_as_many_as_fit(monkeypatch, specs, cores, free_gb, jobs):
    monkeypatch.setattr(local, "cpu_count", lambda: cores)
    monkeypatch.setattr(local.psutil, "virtual_memory", lambda: SimpleNamespace(available=free_gb * 10**9))
    work = [Work(SimpleNamespace(config=load_config(spec).to_dict()), 1, []) for spec in specs]
    assert local.cpu_jobs(work) == jobs
