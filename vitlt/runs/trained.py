"""A finished model: `model.safetensors` and `model.json`, which are all that using it needs. It imports no JAX."""

import hashlib
import logging
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from vitlt.config.checks import corrections
from vitlt.config.fields import spec_from
from vitlt.config.models import ModelSpec
from vitlt.data.preprocess import InputSpec
from vitlt.decisions import Calibration, Decisions
from vitlt.errors import UserError
from vitlt.runs.folder import FORMAT_VERSION, Record, RunDir, is_there, read_versioned, write_json
from vitlt.runs.used import Used
from vitlt.system.paths import write_whole

if TYPE_CHECKING:
    from vitlt.models import Classifier

log = logging.getLogger(__name__)
Tree = dict[str, Any]
_REMAKE = "Restore it from a copy, or delete model.json and repeat the command that made it."


@dataclass(frozen=True)
class Member:
    """One network of a model."""

    spec: ModelSpec
    inputs: InputSpec
    variables: Tree
    mirror: bool = False  # whether its features are the mean over the image and its mirror image
    precision: str = "auto"

    def model(self, classes: int = 1, half: bool | None = None) -> "Classifier":
        from vitlt.models import build_model
        from vitlt.system import backend

        return build_model(self.spec, classes, half=backend.use_half(self.precision) if half is None else half)

    def with_head(self, kernel: np.ndarray, bias: np.ndarray) -> "Member":
        head = {"kernel": np.asarray(kernel, np.float32), "bias": np.asarray(bias, np.float32)}
        return replace(self, variables=self.variables | {"params": self.variables["params"] | {"head": head}})

    @cached_property
    def digest(self) -> str:
        """Of all that its outputs depend on, but for where the weights were read from."""
        digest = hashlib.sha256(repr(replace(self, spec=replace(self.spec, pretrained=None), variables={})).encode())
        for _, array in sorted(flattened(self.variables)):
            digest.update(array.data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Trained:
    """The logits of `members` add up."""

    members: tuple[Member, ...]
    classes: list[str]
    train_counts: list[int]
    corrections: list[str] = field(default_factory=list)  # the ways in which it already favours its rare classes
    used: Used | None = None  # None if it was read from a checkpoint
    decisions: Decisions = field(default_factory=Decisions)
    data_path: str | None = None  # where its images were, so that an export can measure itself on them
    tail_counts: list[int] | None = None
    data: Tree | None = None  # the config's `data` section, which gives a run's own test set again
    fingerprint: str | None = None

    @property
    def source(self) -> str:
        return self.data["source"] if self.data else "custom"


def trained_from(record: Record, variables: Tree, used: Used | None = None) -> Trained:
    """The model of a training run."""
    config, data = record.config, record.data
    inputs = spec_from(InputSpec, config.input, pixel_range=data.pixel_range)
    member = Member(
        spec_from(ModelSpec, config.model), inputs, variables, bool(config.input.mirrored), config.precision
    )
    # Without a correction, a model has learnt how common its classes were in training.
    learnt = None if corrections(config) else Calibration(1.0, -np.log(data.train_counts, dtype=np.float32))
    origin: Tree = {"tail_counts": data.tail_counts, "data": config.data.to_dict(), "fingerprint": data.fingerprint}
    decisions = Decisions(calibration=learnt)
    return Trained((member,), data.classes, data.train_counts, corrections(config), used, decisions, **origin)


def has_model(folder: Path) -> bool:
    return is_there(folder / "model.json")


def write_trained(folder: Path, trained: Trained) -> None:
    """`model.json` goes last, and has the checksum of the other file."""
    arrays = {"members": {str(i): member.variables for i, member in enumerate(trained.members)}}
    arrays["used"] = vars(trained.used) if trained.used else {}
    decisions, arrays["decisions"] = trained.decisions.to_saved()
    content = safetensors.numpy.save(dict(flattened(arrays)))
    members = [
        {name: value for name, value in asdict(replace(member, variables={})).items() if name != "variables"}
        for member in trained.members
    ]
    plain = {name: value for name, value in vars(trained).items() if name not in arrays}
    plain |= {"classes": list(trained.classes), "train_counts": list(map(int, trained.train_counts))}
    write_whole(folder / "model.safetensors", content)
    description = {"format_version": FORMAT_VERSION, **plain, "members": members, "decisions": decisions}
    write_json(folder / "model.json", description | {"checksum": zlib.crc32(content)})


def read_trained(path: str | Path) -> Trained:
    """From its own two files or, for a run of format 1 or one that has not finished, from a checkpoint."""
    run = RunDir(path)
    if has_model(run.path):
        return _read_model(run.path)
    if is_there(run.path / "study.json"):
        raise UserError(f"{run.path} is a study. Give one of the run folders in {run.path / 'runs'}.")
    if not run.started:
        raise UserError(f"{run.path} is not a run folder: it has no model.json and no config.json.")
    record = run.record()

    from vitlt.runs import checkpoint

    if run.finished:  # an earlier checkpoint would not be the model that the result describes
        tree = checkpoint.restore(run, run.result()["step"])
    elif newest := checkpoint.restore_newest(run, set_aside=False):
        tree = newest
        log.warning("%s has not finished; using its weights at step %d.", run.path, tree["step"])
    else:
        raise UserError(f"{run.path} has no checkpoint yet. Train it further.")
    return trained_from(record, {"params": tree["params"], "batch_stats": tree["batch_stats"]})


def _read_model(folder: Path) -> Trained:
    saved, weights = read_versioned(folder / "model.json", _REMAKE), folder / "model.safetensors"
    if not is_there(weights) or zlib.crc32(content := weights.read_bytes()) != saved["checksum"]:
        raise UserError(f"{weights} is damaged or missing. {_REMAKE}")
    arrays = nested(safetensors.numpy.load(content))
    try:
        members = tuple(_member(saved["members"][int(i)], tree) for i, tree in sorted(arrays["members"].items()))
        decisions = Decisions.from_saved(saved["decisions"], arrays.get("decisions", {}))
    except (TypeError, LookupError):
        raise UserError(f"{folder / 'model.json'} is damaged. {_REMAKE}") from None
    plain = ("classes", "train_counts", "corrections", "data_path", "tail_counts", "data", "fingerprint")
    used = Used(**arrays["used"]) if "used" in arrays else None
    return Trained(members, used=used, decisions=decisions, **{name: saved[name] for name in plain})


def _member(saved: Tree, variables: Tree) -> Member:
    spec, inputs = ({name: _hashable(value) for name, value in saved[part].items()} for part in ("spec", "inputs"))
    variables = {"batch_stats": {}} | variables
    return Member(ModelSpec(**spec), InputSpec(**inputs), variables, saved["mirror"], saved["precision"])


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def flattened(tree: Tree, prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}/")
        else:
            yield prefix + name, np.asarray(value, order="C")


def nested(arrays: dict[str, np.ndarray]) -> Tree:
    tree: Tree = {}
    for path, array in arrays.items():
        *folders, name = path.split("/")
        branch = tree
        for folder in folders:
            branch = branch.setdefault(folder, {})
        branch[name] = array
    return tree
