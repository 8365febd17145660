"""A finished model: predictions, scores, heat maps, and a file for each export format."""

from vitlt.inference.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
