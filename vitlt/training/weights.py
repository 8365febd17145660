"""The weights that a run starts from, and the random streams that its seed gives."""

from functools import partial
from typing import Any

import jax
import numpy as np

from vitlt.evaluation.outputs import split_outputs
from vitlt.models import Classifier, Variables, init_variables, timm_weights, variable_shapes
from vitlt.models.additions import started_from
from vitlt.training.plan import Plan

INIT_STREAM, STEP_STREAM, HEAD_STREAM, OBJECTIVE_STREAM = range(4)


def stream_key(seed: Any, stream: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), stream)


def feature_width(model: Classifier, size: int) -> int:
    images = jax.ShapeDtypeStruct((1, size, size, 3), np.float32)
    return jax.eval_shape(partial(model.apply, method="features"), variable_shapes(model, size), images).shape[-1]


def fresh_head(plan: Plan, model: Classifier) -> Any:
    features = np.zeros((1, feature_width(model, plan.inputs.size)), np.float32)
    return jax.device_get(model.head.init(stream_key(np.uint32(plan.config.seed), HEAD_STREAM), features)["params"])


def initial_variables(plan: Plan) -> Variables:
    config, model, size = plan.config, plan.model(), plan.inputs.size

    def fresh() -> Variables:
        return jax.device_get(init_variables(model, size, stream_key(np.uint32(config.seed), INIT_STREAM)))

    if not config.model.pretrained:
        return fresh()
    plain = plan.model(additions=False)
    shapes = variable_shapes(plain, size)
    like = shapes | {"params": shapes["params"] | {"head": fresh_head(plan, plain)}}
    same_classes = config.data.source.startswith("imagenet") and len(plan.dataset.classes) == 1000
    weights = timm_weights.read_weights(config.model.pretrained)
    with_head = same_classes and config.model.head == "linear"
    variables = timm_weights.from_timm(weights, like, config.model.name, with_head=with_head)
    if config.model.adapter_width is not None and config.model.head == "cosine":
        variables["params"]["head"] = _class_means(plan, plain, variables)
    return variables if plain == model else started_from(variables, fresh())


def _class_means(plan: Plan, model: Classifier, variables: Variables) -> Any:
    """LIFT's first head. A random one would send large gradients through the adapters, and spoil good features."""
    train, workers = plan.dataset.train, plan.config.machine.workers
    features = split_outputs(model, plan.inputs, variables, plan.dataset, train, workers=workers, features=True)
    sums = np.zeros((len(plan.dataset.classes), features.shape[1]), np.float32)
    np.add.at(sums, train.labels, features)
    return {"kernel": (sums / np.linalg.norm(sums, axis=1, keepdims=True)).T}
