"""One ONNX file, from uint8 images of any size to probabilities and decisions."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import onnx

from vitlt.data.preprocess import InputSpec
from vitlt.errors import UserError
from vitlt.inference import graphs
from vitlt.inference.export import int8 as rounding
from vitlt.inference.export.shared import check, forward, trial_images
from vitlt.inference.model import Model
from vitlt.inference.onnx_engine import session
from vitlt.inference.pictures import view_of
from vitlt.runs.trained import flattened, nested

_OUTPUTS = "probabilities", "label", "unfamiliar", "logits"
_PILLOW = '<mode="cubic", cubic_coeff_a=-0.5, antialias=1, exclude_outside=1>'
# `preprocess.fit`. Pillow resizes the rows and then the columns, and rounds to bytes after each.
_RESIZING = """
<ir_version: 10, opset_import: ["": {opset}]>
resizing (uint8[batch, height, width, 3] images) => (uint8[batch, {size}, {size}, 3] square)
<float half = {{0.5}}, float black = {{0}}, float white = {{255}}, int64[2] axes = {{2, 3}},
 int64[2] size = {{{size}, {size}}}, int64 short_side = {{{short_side}}}>
{{
    bytes = Transpose <perm=[0, 3, 1, 2]> (images)
    planes = Cast <to=1> (bytes)
    sides = Shape <start=2> (planes)
    shortest = ReduceMin(sides)
    scaled = Mul(sides, short_side)
    in_proportion = Div(scaled, shortest)
    target_height, target_width = Split <num_outputs=2> ({target})
    leading = Shape <end=3> (planes)
    narrow_shape = Concat <axis=0> (leading, target_width)
    narrow = Resize {pillow} (planes, , , narrow_shape)
    narrow_raised = Add(narrow, half)
    narrow_whole = Floor(narrow_raised)
    narrow_bytes = Clip(narrow_whole, black, white)
    count = Shape <end=2> (planes)
    small_shape = Concat <axis=0> (count, {target})
    small = Resize {pillow} (narrow_bytes, , , small_shape)
    small_raised = Add(small, half)
    small_clipped = Clip(small_raised, black, white)
    spare = Sub({target}, size)
    spare_float = Cast <to=1> (spare)
    margin = Mul(spare_float, half)
    margin_whole = Round(margin)
    start = Cast <to=7> (margin_whole)
    stop = Add(start, size)
    middle = Slice(small_clipped, start, stop, axes)
    middle_bytes = Cast <to=2> (middle)
    square = Transpose <perm=[0, 2, 3, 1]> (middle_bytes)
}}
"""


def onnx_file(model: Model, int8: bool, data: str | Path | None) -> tuple[bytes, rounding.Cost | None]:
    sample = rounding.sample_for(model, data) if int8 else None  # first, since it may be refused
    weights = dict(flattened({str(i): member.variables for i, member in enumerate(model.trained.members)}))
    bare = _graph(model, weights)
    content = graphs.with_weights(deepcopy(bare), weights).SerializeToString()
    exact = session(content)
    found = [exact.run(None, {"images": image[None]}) for image in trial_images()]
    probabilities, labels, _, logits = map(np.concatenate, zip(*found, strict=True))
    verdicts = model.decisions.decide(logits)
    decides_alike = np.array_equal(labels, verdicts.labels) and np.allclose(
        probabilities, verdicts.probabilities, atol=1e-4
    )
    check(model, model.decisions.adjusted(logits) if decides_alike else np.nan * logits)
    if not sample:
        return content, None
    smaller = rounding.with_int8_convolutions(graphs.with_weights(bare, weights, int8=True), sample)
    if len(smaller) > 0.9 * len(content):
        raise UserError("This model has too few weights that --int8 could round. Drop it.")
    return smaller, rounding.cost(model, sample, exact, session(smaller), (len(content), len(smaller)))


def _graph(model: Model, weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    """With the weights still as inputs."""
    trained, decisions = model.trained, model.decisions
    views = [view_of(member.inputs) for member in trained.members]
    prefixes = {view: f"view{views.index(view)}/" for view in views}

    def decide(squares: dict[str, Any], weights: dict[str, Any]) -> tuple[Any, ...]:
        variables = [nested(weights)[str(i)] for i in range(len(views))]
        features, logits = forward(trained, variables, [squares[f"{prefixes[view]}square"] for view in views])
        probabilities, labels, unfamiliar = decisions.decide(logits, features)
        never = jnp.zeros_like(labels, bool)
        return probabilities, labels, never if unfamiliar is None else unfamiliar, logits

    shapes = {f"{prefix}square": ("batch", view.size, view.size, 3) for view, prefix in prefixes.items()}
    try:
        whole = graphs.convert(decide, shapes, weights, _OUTPUTS)
    except NotImplementedError as error:
        raise UserError(f"jax2onnx cannot convert this model ({error}). Export to a .jaxexport file instead.") from None
    for view, prefix in prefixes.items():
        _put_in_front(whole.graph, view, prefix)
    known = decisions.to_saved()[0]
    details = {"classes": trained.classes, "pixel_range": views[0].pixel_range}
    details |= {"frequencies": known["frequencies"], "operating_point": known.get("operating_point")}
    onnx.helper.set_model_props(whole, {name: json.dumps(value) for name, value in details.items()})
    return whole


def _put_in_front(graph: onnx.GraphProto, view: InputSpec, prefix: str) -> None:
    """`graph` then takes "images" in place of that view's squares."""
    sizes = {"size": view.size, "short_side": view.resize_to, "target": "size" if view.whole_frame else "in_proportion"}
    front = onnx.parser.parse_model(_RESIZING.format(opset=graphs.OPSET, pillow=_PILLOW, **sizes)).graph
    front = onnx.compose.add_prefix_graph(front, prefix, rename_inputs=False)
    inputs = [*front.input, *(each for each in graph.input if each.name not in ("images", f"{prefix}square"))]
    nodes = [*front.node, *graph.node]
    del graph.input[:], graph.node[:]
    graph.input.extend(inputs)
    graph.node.extend(nodes)
    graph.initializer.extend(front.initializer)
