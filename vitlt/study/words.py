"""What the words after a study's name do to its cells."""

from dataclasses import replace

from vitlt.config import recipes
from vitlt.config.models import vit_shape
from vitlt.config.words import model_words
from vitlt.errors import UserError
from vitlt.study.cells import DATA_WORDS, PAPER_MODELS, Cell

DIGITS_VIT = "vit_xxs"  # within two points of vit_xs on the digits, in a third of the time


def apply_words(tables: list[list[Cell]], words: list[str], digits_vit: str = DIGITS_VIT) -> list[list[Cell]]:
    """A word that names something in the study narrows it to that. Any other word changes its runs."""
    data_words = [word for word in words if word in DATA_WORDS]
    if data_words:
        tables = _with_data(tables, data_words, keep_rho=any(word.startswith("rho=") for word in words))
    if data_words == ["digits"] and not any(word in model_words() and _is_vit(word) for word in words):
        tables = [[_with_vit(cell, digits_vit) for cell in cells] for cells in tables]
    # Models come first, since `native` depends on them.
    for word in sorted((word for word in words if word not in data_words), key=lambda word: word not in model_words()):
        if word in model_words():
            tables = _with_model(tables, word)
        elif "=" in word:
            tables = _with_value(tables, word)
        elif word == "native" and any(vit_shape(cell.model or "") for cells in tables for cell in cells):
            tables = [
                [_adding(cell, word) if vit_shape(cell.model or "") else cell for cell in cells] for cells in tables
            ]
        else:
            tables = [[_adding(cell, word) for cell in cells] for cells in tables]
    # Where a change made two columns the same, the first stays.
    return [list({(cell.row, cell.heading): cell for cell in reversed(cells)}.values())[::-1] for cells in tables]


def _adding(cell: Cell, word: str) -> Cell:
    comparable = cell.comparable and word != "step"  # another shape of imbalance is other data
    return replace(cell, words=(*cell.without(word), word), comparable=comparable)


def _with_vit(cell: Cell, model: str) -> Cell:
    return replace(cell, words=(*cell.without(cell.model), model)) if cell.model in PAPER_MODELS["vit"] else cell


def _with_data(tables: list[list[Cell]], words: list[str], keep_rho: bool) -> list[list[Cell]]:
    wanted = {*words, *(["imagenet_lt"] if "imagenet" in words else [])}
    narrowed = [[cell for cell in cells if cell.data in wanted] for cells in tables]
    if any(narrowed):
        return narrowed
    if len(words) > 1:
        raise UserError(f"'{words[0]}' and '{words[1]}' both replace the data. Keep one.")
    if any(cell.column is not None and set(cell.column_words) & set(DATA_WORDS) for cells in tables for cell in cells):
        raise UserError(f"The table's own column labels name its data, so '{words[0]}' cannot replace that.")

    def changed(cell: Cell) -> Cell:
        if words == ["custom"]:  # a user's own data is subsampled only when they ask for it
            kept = cell.words if keep_rho else cell.without(f"rho={cell.value_of('rho')}")
            return replace(cell, data="custom", words=kept, comparable=False)
        return replace(cell, data=words[0], comparable=False)

    return [[changed(cell) for cell in cells if cell.data == cells[0].data] for cells in tables]


def _is_vit(model: str | None) -> bool:
    return model is None or bool(vit_shape(recipes.trained_like(model)))


def _with_model(tables: list[list[Cell]], model: str) -> list[list[Cell]]:
    narrowed = [[cell for cell in cells if cell.model == model] for cells in tables]
    if any(narrowed):
        return narrowed
    # It stands in for its own kind, and leaves the other kind to compare with.
    has_kind = any(_is_vit(cell.model) == _is_vit(model) for cells in tables for cell in cells)

    def changed(cell: Cell) -> Cell:
        stays = has_kind and _is_vit(cell.model) != _is_vit(model)
        return cell if stays else replace(cell, words=(*cell.without(cell.model), model))

    return [[changed(cell) for cell in cells] for cells in tables]


def _same(ours: str | None, theirs: str) -> bool:
    try:
        return ours is not None and (ours == theirs or float(ours) == float(theirs))
    except ValueError:
        return False


def _with_value(tables: list[list[Cell]], word: str) -> list[list[Cell]]:
    name, _, value = word.partition("=")
    if any(_same(cell.value_of(name), value) for cells in tables for cell in cells):
        return [[cell for cell in cells if _same(cell.value_of(name), value)] for cells in tables]

    def changed(cell: Cell) -> Cell:
        if name != "rho":
            return _adding(cell, word) if "|" in value else replace(cell, values=(*cell.values, word))
        if cell.value_of("rho") == "1":  # the balanced column is what the others are compared with
            return cell
        return replace(cell, words=(*cell.without(f"rho={cell.value_of('rho')}"), word), comparable=False)

    return [[changed(cell) for cell in cells] for cells in tables]
