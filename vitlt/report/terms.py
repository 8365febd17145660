"""What the short names in a table's labels mean."""

import re
from collections.abc import Iterable

from vitlt.config.vocabulary import WORDS
from vitlt.report.sheets import Sheet

_OTHERS = {
    "cnn": "The convolutional network: a ResNet, unless the study names another.",
    "vit": "The vision transformer: a DeiT, unless the study names another.",
    "ρ": "The imbalance ratio: the size of the largest class over that of the smallest.",
    "β": "How far reweighting goes: at 0 all classes are equal, and near 1 a weight is one over its class's size.",
}
_ALSO_ENGLISH = ("step", "val")


def terms_sheet(labels: Iterable[str]) -> Sheet:
    """A label may spell a word in its own way: `FR-PE-240` and `fr_pe240` both use `fr_pe`."""
    meanings = {name: word.about for name, word in WORDS.items() if name not in _ALSO_ENGLISH} | _OTHERS
    text, used = " | ".join(labels), {}
    for name in sorted(meanings, key=len, reverse=True):  # "post-hoc LA" does not use "LA"
        parts = ("(τ|tau)" if part == "tau" else "-?".join(part) for part in name.split("_"))
        spelling = re.compile(rf"(?<![^\W_]){'[-_ ]?'.join(parts)}(?![^\W\d_])", re.IGNORECASE)
        if found := spelling.search(text):
            used[name], text = found[0], spelling.sub("|", text)
    rows = [[used[name], meaning] for name, meaning in meanings.items() if name in used]
    return Sheet("Terms", ["term", "meaning"], rows, prose=(1,))
