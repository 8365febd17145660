"""Rewrites the table in docs/configuration.md from the fields' declarations: python scripts/config_reference.py"""

from pathlib import Path

from vitlt.config.schema import FIELDS

PAGE = Path(__file__).parent.parent / "docs" / "configuration.md"
_HEADING = "| field | default | meaning | values | needs |\n| --- | --- | --- | --- | --- |\n"
_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def current_page() -> str:
    rows = []
    for path, field in FIELDS.items():
        default = "blank" if field.optional else f"`{field.default}`"
        values = field.range.text if field.range else _KINDS[field.kind]
        values = f"whole, {values}" if field.kind is int and field.range else values
        rows.append(
            f"| `{path}` | {default} | {field.about} | {values} | {field.needs.text if field.needs else ''} |\n"
        )
    return PAGE.read_text("utf-8").partition(_HEADING)[0] + _HEADING + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
