"""From scores to answers: class frequencies, an operating point, and whether an image is unfamiliar.

Each is set from images that did not train the model. Applying them takes numpy or JAX arrays, so that an exported
model decides by the same code.
"""

from vitlt.decisions.calibration import Calibration, calibrate, estimate_frequencies
from vitlt.decisions.operating_point import OperatingPoint, images_needed
from vitlt.decisions.rules import Decisions, HeldOut, Verdicts, catch_curve
from vitlt.decisions.unfamiliar import Unfamiliar, set_unfamiliar

__all__ = [
    "Calibration",
    "Decisions",
    "HeldOut",
    "OperatingPoint",
    "Unfamiliar",
    "Verdicts",
    "calibrate",
    "catch_curve",
    "estimate_frequencies",
    "images_needed",
    "set_unfamiliar",
]
