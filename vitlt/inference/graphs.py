"""ONNX graphs of JAX functions. A graph takes its weights as inputs, so one graph serves every model of a shape."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 21
_LARGEST_WEIGHT = 64  # with all eight bits, the sums overflow on a CPU that has no VNNI


def convert(
    function: Callable[..., Any],
    images: Mapping[str, Sequence[int | str]],
    weights: Mapping[str, np.ndarray],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    """`function` takes a dict of uint8 images of these shapes, in which text is any size, and a dict of weights."""
    import jax

    from vitlt.models import kernels

    # jax2onnx imports flax.nnx, which asks JAX for a private table that it no longer has. Nothing here reads it.
    vars(sys.modules["jax._src.tree_util"]).setdefault("_registry", {})
    from jax2onnx import to_onnx

    def positional(*arrays: Any) -> Any:
        named = dict(zip([*images, *weights], arrays, strict=True))
        return function({name: named[name] for name in images}, {name: named[name] for name in weights})

    shapes = [jax.ShapeDtypeStruct(shape, np.uint8) for shape in images.values()]
    shapes += [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in weights.values()]
    names = {"input_names": [*images, *weights], "output_names": list(outputs)}
    with kernels.plain():
        return to_onnx(positional, shapes, opset=OPSET, normalization_mode="prefer_native", **names)


def with_weights(model: onnx.ModelProto, weights: Mapping[str, np.ndarray], int8: bool = False) -> onnx.ModelProto:
    """Makes the weights part of `model`. `int8` rounds those of the transformer blocks."""
    graph, weights = model.graph, dict(weights)
    others = [each for each in graph.input if each.name not in weights]
    nodes = [new for node in graph.node for new in (_in_int8(node, weights) if int8 else [node])]
    del graph.input[:], graph.node[:]
    graph.input.extend(others)
    graph.node.extend(nodes)
    needed = {name for node in nodes for name in node.input}
    graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items() if name in needed)
    return model


def _in_int8(node: onnx.NodeProto, weights: dict[str, np.ndarray]) -> list[onnx.NodeProto]:
    """A product with a scale for each token. onnxruntime's quantiser has one for all, which outliers then set."""
    if node.op_type not in ("Gemm", "MatMul") or "/blocks_" not in node.input[1] or node.input[1] not in weights:
        return [node]
    (x, name), y = node.input[:2], node.output[0]  # the converter adds a layer's bias in a node of its own
    scale = np.abs(weights[name]).max(0) / _LARGEST_WEIGHT + np.float32(1e-20)
    weights |= {f"{name}/int8": np.round(weights[name] / scale).astype(np.int8), f"{name}/scale": scale}
    weights |= {"last_axis": np.array([-1]), "least_size": np.array(1e-20, np.float32)}
    steps = [
        ("Abs", [x], [f"{y}/abs"]),
        ("ReduceMax", [f"{y}/abs", "last_axis"], [f"{y}/largest"]),
        ("Max", [f"{y}/largest", "least_size"], [f"{y}/size"]),
        ("Div", [x, f"{y}/size"], [f"{y}/unit"]),
        ("DynamicQuantizeLinear", [f"{y}/unit"], [f"{y}/bytes", f"{y}/step", f"{y}/zero"]),
        ("MatMulInteger", [f"{y}/bytes", f"{name}/int8", f"{y}/zero"], [f"{y}/sums"]),
        ("Cast", [f"{y}/sums"], [f"{y}/floats"]),
        ("Mul", [f"{y}/step", f"{name}/scale"], [f"{y}/steps"]),
        ("Mul", [f"{y}/floats", f"{y}/steps"], [f"{y}/product"]),
        ("Mul", [f"{y}/product", f"{y}/size"], [y]),
    ]
    to_float: dict[str, Any] = {"to": onnx.TensorProto.FLOAT}
    return [helper.make_node(*step, **(to_float if step[0] == "Cast" else {})) for step in steps]
