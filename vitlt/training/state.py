"""What training changes: how it starts, what happens to it when a phase begins, and how it is saved."""

from typing import Any

import flax.struct
import jax
import numpy as np

from vitlt.methods import optim
from vitlt.methods.heads import correct_head
from vitlt.methods.phases import Phase
from vitlt.models import Variables, init_variables, timm_weights, variable_shapes
from vitlt.runs.checkpoint import Tree
from vitlt.training.plan import Plan

INIT_STREAM, STEP_STREAM, HEAD_STREAM = range(3)


class State(flax.struct.PyTreeNode):
    step: Any
    params: Any
    batch_stats: Any
    opt_state: Any
    epoch_sums: Any  # of the loss, the accuracy and 1, over this epoch's steps

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}


def stream_key(seed: Any, stream: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), stream)


def _fresh_optimizer(phase: Phase, params: Any) -> Any:
    # As one program: otherwise the zeros of each shape are compiled on their own.
    return jax.device_get(jax.jit(optim.optimizer(phase.optimizer, 0.0).init)(params))


def _fresh_head(plan: Plan) -> Any:
    model = plan.model()
    shapes = variable_shapes(model, plan.inputs.size)
    images = jax.ShapeDtypeStruct((1, plan.inputs.size, plan.inputs.size, 3), np.float32)
    features = jax.eval_shape(lambda v, x: model.apply(v, x, method="features"), shapes, images)
    key = stream_key(np.uint32(plan.config.seed), HEAD_STREAM)
    return jax.device_get(model.head.init(key, np.zeros(features.shape, np.float32))["params"])


def initial_variables(plan: Plan) -> Variables:
    config, model = plan.config, plan.model()
    if not config.model.pretrained:
        return jax.device_get(init_variables(model, plan.inputs.size, stream_key(np.uint32(config.seed), INIT_STREAM)))
    shapes = variable_shapes(model, plan.inputs.size)
    like = shapes | {"params": shapes["params"] | {"head": _fresh_head(plan)}}
    same_classes = config.data.source.startswith("imagenet") and len(plan.dataset.classes) == 1000
    weights = timm_weights.read_weights(config.model.pretrained)
    return timm_weights.from_timm(weights, like, config.model.name, with_head=same_classes)


def initial_state(plan: Plan, variables: Variables) -> State:
    opt_state = _fresh_optimizer(plan.spans[0].phase, variables["params"])
    return State(
        np.array(0, np.int32), variables["params"], variables["batch_stats"], opt_state, np.zeros(3, np.float32)
    )


def entered(state: State, phase: Phase, plan: Plan) -> State:
    """The state, on the host, with which an appended phase begins."""
    head = _fresh_head(plan) if phase.fresh_head else state.params["head"]
    if phase.correction:
        head = correct_head(head, *phase.correction, plan.dataset.counts())
    params = state.params | {"head": head}
    return state.replace(params=params, opt_state=_fresh_optimizer(phase, params))


def to_tree(state: State) -> Tree:
    """Dicts and arrays alone, so that reading it needs neither vitlt nor optax."""
    leaves = jax.tree.leaves(state.opt_state)
    return jax.device_get(vars(state) | {"opt_state": {f"{i:04}": leaf for i, leaf in enumerate(leaves)}})


def from_tree(tree: Tree, plan: Plan) -> State:
    last_phase = plan.span_at(max(0, int(tree["step"]) - 1)).phase
    structure = jax.tree.structure(jax.eval_shape(optim.optimizer(last_phase.optimizer, 0.0).init, tree["params"]))
    return State(**tree | {"opt_state": jax.tree.unflatten(structure, jax.tree.leaves(tree["opt_state"]))})
