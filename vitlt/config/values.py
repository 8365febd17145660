"""Field values as people type them."""

import ast
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.fields import field_type
from vitlt.errors import UserError

_EXAMPLES = {bool: "True or False", int: "a whole number", float: "a number", tuple: "a list such as (30,60)"}


def parse_value(path: str, text: str, config: ConfigDict | None = None) -> Any:
    kind = field_type(path, config)
    if text == "None":
        return None
    try:
        if kind is bool:
            return {"true": True, "false": False}[text.lower()]
        if kind is tuple:
            value = ast.literal_eval(text)
            return tuple(value) if isinstance(value, tuple | list) else (value,)
        return kind(text)
    except (ValueError, KeyError, SyntaxError):
        raise UserError(f"{path} takes {_EXAMPLES[kind]}, not '{text}'.") from None
