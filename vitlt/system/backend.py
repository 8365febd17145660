"""What differs between a CPU and a GPU outside the layers: precision, compiler options, loops and memory."""

import logging
import os
import shutil
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax
import psutil

from vitlt.system.host import cpu_count
from vitlt.system.paths import cache_folder

log = logging.getLogger(__name__)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def use_half(precision: str) -> bool:
    return _half_is_faster() if precision == "auto" else precision == "bfloat16"


@cache
def _half_is_faster() -> bool:
    if jax.default_backend() == "gpu":
        capability = getattr(jax.local_devices()[0], "compute_capability", "")
        return capability.startswith("gfx") or float(capability or 0) >= 8  # Colab's T4, at 7.5, only emulates it
    if not on_cpu():
        return True
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def jit(function: Callable[..., Any], *, deterministic: bool = False, **options: Any) -> Any:
    """`jax.jit` with vitlt's compiler options, which as XLA_FLAGS would reach the user's other programs."""
    compiler_options: dict[str, Any] = {}
    if deterministic and jax.default_backend() == "gpu":
        compiler_options["xla_gpu_deterministic_ops"] = True
    return jax.jit(function, compiler_options=compiler_options, **options)


def map_branching(function: Callable[..., Any], *batches: jax.Array | None) -> Any:
    """`vmap` runs every branch of a `switch` for every image; a CPU does better to loop and take only one."""
    if on_cpu():
        return jax.lax.map(lambda arguments: function(*arguments), batches)
    return jax.vmap(function)(*batches)


def memory_limit() -> int:
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] if stats else psutil.virtual_memory().total


def device_memory() -> int:
    """Bytes to plan with; a CPU's memory is shared. A fixed figure, so that choices are the same on resume."""
    return memory_limit() // 2 if on_cpu() else memory_limit()


def describe_devices() -> str:
    devices = jax.devices()
    kind = f"CPU ({cpu_count()} core{'s' * (cpu_count() > 1)})" if on_cpu() else devices[0].device_kind
    return kind if len(devices) == 1 else f"{len(devices)} x {kind}"


def has_nvidia_gpu() -> bool:
    """Known without starting JAX."""
    return any(Path("/dev").glob("nvidia[0-9]*")) or (Path("/dev/dxg").exists() and bool(shutil.which("nvidia-smi")))


def tune_process() -> None:
    """A setting for the whole process: the commands make it, and importing vitlt never does."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def warn_of_unused_gpu() -> None:
    if on_cpu() and has_nvidia_gpu() and os.environ.get("JAX_PLATFORMS") != "cpu":
        log.warning(
            "This machine has an NVIDIA GPU that JAX is not using. Install vitlt's cuda13 extra (cuda12 for a "
            "driver older than 580), or: pip install 'jax[cuda13]'"
        )
