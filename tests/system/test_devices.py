import io
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vitlt.errors import UserError
from vitlt.main import main
from vitlt.models import kernels
from vitlt.system import backend
from vitlt.system.processes import share_of_gpus


@pytest.mark.parametrize(
    "views,count,expected",
    [
        (["a", "a", "a", "a"], 4, [[0], [1], [2], [3]]),  # a task for each GPU, and all see them all
        (["a GPU-1", "a GPU-2"], 1, [[0], [0]]),  # --gpus-per-task=1
        (["a", "b"], 4, [[0, 1, 2, 3], [0, 1, 2, 3]]),  # a task for each node
        (["a", "b", "a", "b"], 4, [[0, 1], [0, 1], [2, 3], [2, 3]]),
    ],
)
def test_every_gpu_goes_to_exactly_one_process(views, count, expected):
    assert [list(share_of_gpus(views, process, count)) for process in range(len(views))] == expected


def test_more_processes_than_gpus_are_refused():
    with pytest.raises(UserError, match="one process for each GPU"):
        share_of_gpus(["a"] * 3, 0, 2)


@pytest.mark.parametrize(
    "capability,fused", [("7.0", False), ("7.5", False), ("gfx90a", False), ("8.0", True), ("12.0", True)]
)
def test_only_nvidia_gpus_from_ampere_on_get_cudnns_attention(monkeypatch, capability, fused):
    used = []
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(compute_capability=capability)])
    monkeypatch.setattr(kernels, "_cudnn_attention", lambda q, k, v: used.append(True) or q)
    jax.eval_shape(lambda x: kernels.attention(x, x, x), jax.ShapeDtypeStruct((1, 4, 2, 8), jnp.bfloat16))
    assert bool(used) == fused


def test_float32_products_are_never_left_to_tensorfloat():
    def products(x):
        return kernels.matmul(x, x, half=False), jnp.einsum("ab,bc->ac", x, x)

    x = np.random.RandomState(0).randn(64, 64).astype(np.float32)
    assert backend.jit(products).lower(x).as_text().count("precision = [HIGHEST, HIGHEST]") == 2
    np.testing.assert_allclose(backend.jit(products)(x)[0], x.astype(float) @ x, atol=1e-4)


def test_work_that_runs_out_of_memory_is_planned_again_with_less():
    planned = []

    @backend.retried_with_less_memory
    def work(room):
        planned.append(backend.device_memory())
        if planned[-1] > room:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        return "done"

    whole = backend.device_memory()
    assert work(whole / 10) == "done" and planned[0] == whole > planned[1] > planned[2] and len(planned) == 3
    with pytest.raises(UserError, match="batch_size"):
        work(0)
    assert backend.device_memory() == whole


def test_commands_print_to_a_stream_that_is_no_file_as_in_a_notebook(monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.StringIO())
    assert main(["study", "--config=table3:digits", "--dry_run"]) == 0 and "4 runs" in stream.getvalue()
