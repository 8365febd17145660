"""The objective that a phase's spec names."""

from collections.abc import Callable
from functools import partial
from typing import Any

from vitlt.config import registry
from vitlt.errors import UserError
from vitlt.methods import losses
from vitlt.methods.distillation import Distillation, TokenDistillation
from vitlt.methods.mislas import LabelAwareSmoothing
from vitlt.methods.objective import Objective, OfLogits
from vitlt.methods.phases import LossSpec
from vitlt.methods.proco import ProCo
from vitlt.methods.sade import Sade
from vitlt.methods.sam import SharpnessAware
from vitlt.methods.weight_balancing import MaxNorm

_BUILT_IN: dict[str, Callable[..., Any]] = {
    "ce": losses.cross_entropy,
    "la": losses.logit_adjusted,
    "focal": losses.focal,
    "ldam": losses.ldam,
    "proco": ProCo,
    "sade": Sade,
    "mislas": LabelAwareSmoothing,
    "wb": MaxNorm,
}


def objective_of(spec: LossSpec) -> Objective:
    users, options = None if spec.name in _BUILT_IN else registry.LOSSES[spec.name], dict(spec.options)
    code = users.function if users else _BUILT_IN[spec.name]
    objective: Objective
    if not isinstance(code, type):
        objective = OfLogits(partial(code, **options), users.splittable if users else True)
    elif issubclass(code, Objective):
        objective = code(**options)
    else:
        raise UserError(f"The loss '{spec.name}' must be a function, or a subclass of vitlt.methods.Objective.")
    if spec.teacher_share is not None:
        objective = (TokenDistillation if spec.teacher_head else Distillation)(objective, spec.teacher_share)
    return SharpnessAware(objective, spec.sam) if spec.sam else objective
