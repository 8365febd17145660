"""Corrections to a trained linear head that need no training."""

from collections.abc import Mapping

import numpy as np

from vitlt.errors import UserError


def correct_head(head: Mapping[str, np.ndarray], kind: str, tau: float, counts: np.ndarray) -> dict[str, np.ndarray]:
    if set(head) != {"kernel", "bias"}:
        raise UserError("A post-hoc correction needs a head that is one linear layer.")
    kernel, bias = np.asarray(head["kernel"]), np.asarray(head["bias"])
    if kind == "la":  # Menon et al., 2021
        return {"kernel": kernel, "bias": (bias - tau * np.log(counts / counts.sum())).astype(np.float32)}
    # tau-normalisation (Kang et al., 2020)
    return {"kernel": kernel / np.linalg.norm(kernel, axis=0) ** np.float32(tau), "bias": np.zeros_like(bias)}
