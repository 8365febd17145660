"""What training changes: how it starts, what happens to it when a phase begins, and how it is saved."""

from collections import Counter
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.tree_util import SequenceKey, keystr

from vitlt.methods import optim
from vitlt.methods.catalogue import objective_of
from vitlt.methods.heads import correct_head
from vitlt.methods.objective import Batch, OfLogits
from vitlt.methods.phases import Phase
from vitlt.models import Variables
from vitlt.models.additions import Heads
from vitlt.runs.checkpoint import Tree
from vitlt.training.plan import Plan
from vitlt.training.weights import OBJECTIVE_STREAM, feature_width, fresh_head, initial_variables, stream_key

__all__ = ["State", "entered", "from_tree", "initial_state", "initial_variables", "to_tree"]


class State(flax.struct.PyTreeNode):
    step: Any
    params: Any
    batch_stats: Any
    opt_state: Any
    epoch_sums: Any  # of the loss, the accuracy and 1, over this epoch's steps
    objective: Variables  # its own parameters and state, if it has any
    term_sums: dict[str, Any]  # likewise of each term, if the loss has several

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}

    @property
    def trainable(self) -> Any:
        """What the optimiser sees: the model's components, and beside them the objective's parameters."""
        return self.params | ({"objective": self.objective["params"]} if "params" in self.objective else {})

    def with_trainable(self, trainable: Any) -> "State":
        own = {"params": trainable["objective"]} if "objective" in trainable else {}
        return self.replace(params={name: trainable[name] for name in self.params}, objective=self.objective | own)


def _with_fresh_objective(state: State, phase: Phase, plan: Plan) -> State:
    objective = objective_of(phase.loss)
    if isinstance(objective, OfLogits):  # it has no variables, and finding that out would delay every run's start
        return state.replace(objective={}, term_sums={})
    model, counts = plan.model(), plan.dataset.counts().astype(np.float32)
    images = (objective.views, plan.config.batch_size)
    heads = len(model.head.heads) if isinstance(model.head, Heads) else 1
    blank = Batch(
        features=tuple(jnp.ones((*images, feature_width(model, plan.inputs.size)), np.float32)),
        logits=tuple(jnp.zeros((*images, len(counts)), np.float32)),
        heads=jnp.zeros((heads, *images, len(counts)), np.float32),
        labels=jnp.zeros((images[1], 1), np.int32),
        shares=jnp.ones((images[1], 1), np.float32),
        teacher_labels=jnp.zeros(images[1], np.int32),
        counts=jnp.asarray(counts),
        class_weights=jnp.ones_like(counts),
        params=state.params,
        step=state.step,
        steps_per_epoch=plan.order.steps_per_epoch,
        epochs=plan.config.epochs,
        smoothing=phase.loss.smoothing,
        whole_target=phase.whole_target,
    )

    @jax.jit
    def start(key: jax.Array, blank: Batch) -> tuple[Variables, dict[str, Any]]:
        (terms, _), variables = objective.init_with_output(key, blank, method="totals")
        return dict(variables), {name: np.float32(0) for name in terms if len(terms) > 1}

    variables, term_sums = jax.device_get(start(stream_key(np.uint32(plan.config.seed), OBJECTIVE_STREAM), blank))
    return state.replace(objective=variables, term_sums=term_sums)


def _with_fresh_optimizer(state: State, phase: Phase) -> State:
    # As one program: otherwise the zeros of each shape are compiled on their own.
    return state.replace(opt_state=jax.device_get(jax.jit(optim.optimizer(phase.optimizer, 0.0).init)(state.trainable)))


def initial_state(plan: Plan, variables: Variables) -> State:
    phase, sums = plan.spans[0].phase, np.zeros(3, np.float32)
    state = State(np.array(0, np.int32), variables["params"], variables["batch_stats"], None, sums, {}, {})
    return _with_fresh_optimizer(_with_fresh_objective(state, phase, plan), phase)


def entered(state: State, phase: Phase, plan: Plan) -> State:
    """The state, on the host, with which an appended phase begins."""
    head = fresh_head(plan, plan.model()) if phase.fresh_head else state.params["head"]
    if phase.correction:
        head = correct_head(head, *phase.correction, plan.dataset.counts())
    state = state.replace(params=state.params | {"head": head})
    return _with_fresh_optimizer(_with_fresh_objective(state, phase, plan) if phase.trains else state, phase)


def _leaf_names(opt_state: Any) -> list[tuple[str, ...]]:
    """Such as ("mu", "head", "kernel"). Places in a chain are left out, so its stages may be reordered or added to."""
    names, uses = [], Counter[tuple[str, ...]]()
    for path, _ in jax.tree.leaves_with_path(opt_state):
        name = tuple(keystr((part,), simple=True) for part in path if not isinstance(part, SequenceKey))
        uses[name] += 1
        names.append(name if uses[name] == 1 else (f"{name[0]}_{uses[name]}", *name[1:]))
    return names


def to_tree(state: State) -> Tree:
    """Dicts and arrays alone, so that reading it needs neither vitlt nor optax."""
    named = dict(zip(_leaf_names(state.opt_state), jax.tree.leaves(state.opt_state), strict=True))
    parts = {name: part for name, part in vars(state).items() if name not in ("objective", "term_sums") or part}
    return jax.device_get(parts | {"opt_state": unflatten_dict(named)})


def from_tree(tree: Tree, plan: Plan) -> State:
    phase = plan.span_at(max(0, int(tree["step"]) - 1)).phase
    state, saved = State(**{"objective": {}, "term_sums": {}} | tree), flatten_dict(tree["opt_state"])
    shapes = jax.eval_shape(optim.optimizer(phase.optimizer, 0.0).init, state.trainable)
    if ("0000",) in saved:  # format 1 numbered the leaves, and did not sum the terms of the loss
        state, leaves = _with_fresh_objective(state, phase, plan), jax.tree.leaves(tree["opt_state"])
    else:
        leaves = [saved[name] for name in _leaf_names(shapes)]
    return state.replace(opt_state=jax.tree.unflatten(jax.tree.structure(shapes), leaves))
