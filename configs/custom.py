"""Your own images: class folders, a CSV, `path label` lists or a prepared tensorflow-datasets set.

vitlt train --config=custom:deit_t,pretrained,la --data_dir=photos/
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    return build(words, source="custom", model="deit_t")
