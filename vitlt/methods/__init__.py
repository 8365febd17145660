"""What a long-tail method is made of: objectives, optimisers, schedules and phases."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vitlt.methods.objective import Batch, Objective

__all__ = ["Batch", "Objective"]


def __getattr__(name: str) -> Any:
    """They need JAX, which planning a study does without."""
    if name not in __all__:
        raise AttributeError(name)
    from vitlt.methods import objective

    return getattr(objective, name)
