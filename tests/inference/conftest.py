import numpy as np
import pytest
from helpers import ON_PHOTOS, random_variables, train_tiny

from vitlt.config.models import ModelSpec
from vitlt.data.load import load_as_given
from vitlt.data.preprocess import InputSpec
from vitlt.decisions import Calibration, Decisions, HeldOut, set_unfamiliar
from vitlt.inference.features import embedding_columns, split_features
from vitlt.runs.trained import Member, Trained, write_trained
from vitlt.runs.used import used_images


@pytest.fixture(scope="package")
def photo_run(tmp_path_factory, photos):
    return train_tiny(f"{ON_PHOTOS},drw,data.validation=0.2", tmp_path_factory.mktemp("run"), photos)


@pytest.fixture(scope="package")
def pair(tmp_path_factory, photos):
    """The folder of a model like `fit`'s: a linear head over two frozen backbones, and every decision."""
    dataset, members, random = load_as_given(photos), [], np.random.RandomState(0)
    split, spec = dataset.train, ModelSpec("vit_xxs", patch=32, depths=(0,))
    for seed in range(2):
        member = Member(spec, InputSpec(96, whole_frame=True), {}, precision="float32")
        variables = random_variables(member.model(), 96, seed)
        del variables["params"]["head"]
        members.append(Member(spec, member.inputs, variables, precision="float32"))
    features = np.hstack([split_features(member, dataset, split) for member in members])
    kernel = np.linalg.solve(features.T @ features + 100 * np.eye(1280), 4 * features.T @ np.eye(3)[split.labels])
    members = [member.with_head(part, np.zeros(3)) for member, part in zip(members, np.split(kernel, 2), strict=True)]
    held = HeldOut(np.float32(features @ kernel + random.randn(len(split), 3)), split.labels, None, split.digests)
    known = set_unfamiliar(features, split.labels, columns=embedding_columns(members))
    decisions = Decisions(held, Calibration(2.0, np.float32([0, 0.1, 0.2])), unfamiliar=known)
    counts, folder = dataset.counts().tolist(), tmp_path_factory.mktemp("pair")
    trained = Trained(
        tuple(members), list(dataset.classes), counts, ["ridge"], used_images(split), decisions, str(photos)
    )
    write_trained(folder, trained)
    return folder
