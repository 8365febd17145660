"""An account of a model in words and tables, for someone who has to decide whether to use it."""

from collections import Counter
from collections.abc import Sequence

from vitlt.report.sheets import Sheet
from vitlt.runs.folder import Row
from vitlt.system.text import percent

_INFLATED = 0.05  # the gap at which repeats are worth a warning
_WORTH_GAINING = 0.02  # of recall, from twice the photographs
_NAMED, _MOST_IN_TERMINAL = 3, 30


def summary(result: Row) -> tuple[list[str], list[str]]:
    """Any warnings; and how good the model is, how sure that is, and what to do next."""
    fit, recalls = result.get("fit", {}), [recall for recall in result["per_class"] if recall is not None]
    images = "images held out of training in turn" if fit.get("measured_on") == "cross-validation" else "test images"
    some = "" if len(recalls) == len(result["classes"]) else f" of the {len(recalls):,} that can be measured"
    good = (
        f"The model is right about {result['balanced_top1']:.0%} of the time when every class{some} counts equally "
        f"(guessing gets {1 / len(result['classes']):.0%}), and {result['top1']:.0%} on these images as they come."
    )
    low, high = result["balanced_top1_interval"]
    distinct = f", which count as {result['groups']:,} once repeated shots are grouped" * (
        result["groups"] < result["images"]
    )
    sure = (
        f"On new photographs taken in the same way the first figure is probably between {low:.0%} and {high:.0%}: "
        f"that is its 95% interval from {result['images']:,} {images}{distinct}."
    )
    return _warnings(fit), [good, sure, _advice(result)]


def _warnings(fit: Row) -> list[str]:
    if not fit:
        return []
    warnings, unseen = [], fit["without_repeats_in_training"]
    if fit["repeats"]["all_alike"]:
        warnings.append(
            "Warning: nearly every class looks like shots of a single object, so the figures hold only for more shots "
            "of those same objects. Photograph other objects to learn how the model does on new ones."
        )
    elif fit["repeats"]["images"] and fit["with_repeats_in_training"] - unseen >= _INFLATED:
        warnings.append(
            f"Warning: {fit['repeats']['images']:,} of these images repeat an object or a scene. Expect about "
            f"{unseen:.0%} on unseen ones, and {fit['with_repeats_in_training']:.0%} only on more shots of the same."
        )
    if seen := fit["test_images_repeating_training"]:
        warnings.append(
            f"Warning: {seen:,} test image(s) look like repeats of training images, which flatters the test figure. "
            f"Cross-validation, which keeps repeats together, gives {fit['cross_validation']['balanced_top1']:.0%}."
        )
    return warnings


def _advice(result: Row) -> str:
    classes, fit, steps = result["classes"], result.get("fit", {}), []
    unmeasured = [name for name, recall in zip(classes, result["per_class"], strict=True) if recall is None]
    if fit.get("suspects"):
        steps.append("check the labels at the top of review.csv")
    gaining = sorted(
        (-gain, name) for name, gain in zip(classes, gains(result), strict=True) if gain and gain >= _WORTH_GAINING
    )
    if gaining:
        steps.append(f"photograph more of {_listed([name for _, name in gaining])}, where that should help most")
    if unmeasured:
        steps.append(f"add images of {_listed(unmeasured)}, which cannot be measured yet")
    mistakes = Counter({(label, guess): count for label, guess, count in result["confusion"] if label != guess})
    if mistakes and not gaining:
        label, guess = mistakes.most_common(1)[0][0]
        steps.append(f"look at why '{classes[label]}' is taken for '{classes[guess]}'")
    return f"Next, {'; then '.join(steps) or 'try it on photographs from another day or place'}."


def _listed(names: Sequence[str]) -> str:
    shown = [f"'{name}'" for name in names[:_NAMED]] + [f"{len(names) - _NAMED:,} more"] * (len(names) > _NAMED)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def gains(result: Row) -> list[float | None]:
    """What each class's recall gained from each of the last two doublings, but no more than is left to gain."""
    if "fit" not in result:
        return [None] * len(result["classes"])
    quarter, _, whole = result["fit"]["learning_curve"]["recall"]
    return [None if now is None else min((now - then) / 2, 1 - now) for then, now in zip(quarter, whole, strict=True)]


def class_sheet(result: Row) -> Sheet:
    """The worst recall first."""
    right, guessed = Counter[int](), Counter[int]()
    for label, guess, count in result["confusion"]:
        guessed[guess] += count
        right[label] += count * (label == guess)
    recall, precision, sizes = result["per_class"], result["precision"], result["test_counts"]
    order = sorted(range(len(recall)), key=lambda i: 2 if recall[i] is None else recall[i])
    rows = []
    for i in order:
        measured = ["not measurable", "-", "-"]
        if recall[i] is not None:
            span = " to ".join(map(percent, result["per_class_interval"][i]))
            measured = [percent(recall[i]), span, f"{right[i]:,} of {sizes[i]:,}"]
        trusted = [percent(precision[i]), f"{right[i]:,} of {guessed[i]:,}"] if guessed[i] and sizes[i] else ["-", "-"]
        rows.append([result["classes"][i], *measured, *trusted])
    note = "Recall is the share of a class that is found. Precision is how often that answer is right here."
    sheet = Sheet(
        "Each class", ["class", "recall (%)", "95% interval", "found", "precision (%)", "right"], rows, [note]
    )
    if "fit" in result:
        gain = gains(result)
        sheet.add_column("training images", [f"{result['train_counts'][i]:,}" for i in order])
        sheet.add_column("gain from twice as many", ["-" if gain[i] is None else _gain_text(gain[i]) for i in order])
    return sheet


def _gain_text(gain: float | None) -> str:
    return f"about {100 * gain:.0f} points" if gain and gain >= _WORTH_GAINING else "little"


def candidate_sheet(fit: Row) -> Sheet:
    rows = [[name, percent(score), "chosen" * (name == fit["chosen"])] for name, score in fit["candidates"].items()]
    note = "A costlier model is kept only if its held-out probabilities are better by more than a standard error."
    return Sheet("What was tried", ["", "balanced accuracy (%)", ""], rows, [note] * (len(rows) > 1))


def catching_sentence(catching: Row) -> str:
    point = catching["point"]
    return (
        f"To catch at least {100 * point['catch']:g}% of all that is not '{catching['normal']}', the model stops "
        f"{point['false_alarms']:.0%} of what is. It caught {point['caught']:.1%} of the held-out images, which leaves "
        "a margin for their number. The other figures are at this operating point."
    )


def terminal_sheets(result: Row) -> list[Sheet]:
    fit, classes = result.get("fit", {}), class_sheet(result)
    if len(classes.rows) > _MOST_IN_TERMINAL:
        classes.title, classes.rows = f"The worst {_MOST_IN_TERMINAL} classes", classes.rows[:_MOST_IN_TERMINAL]
    if (catching := fit.get("catching")) and catching["point"]:
        classes.notes.append(catching_sentence(catching))
    return [*([candidate_sheet(fit)] if len(fit.get("candidates", ())) > 1 else []), classes]
