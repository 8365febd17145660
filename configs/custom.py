"""Your own images: class folders, a CSV, `path label` lists or a prepared tensorflow-datasets set.

With no word, this fine-tunes a pretrained DeiT-T with logit adjustment. A method's word takes the place of the logit
adjustment. Words that name a model or a recipe mean what they do on any other data.

vitlt train --config=custom --data_dir=photos/
vitlt train --config=custom:deit_s,pretrained,la --data_dir=photos/
"""

from ml_collections import ConfigDict

from vitlt.config import build


def get_config(words: str = "") -> ConfigDict:
    return build(words, source="custom", model="deit_t", pretrained=True)
