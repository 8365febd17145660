"""What differs between a CPU and a GPU outside the layers: precision, compiler options, loops and memory."""

import gc
import logging
import os
import shutil
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any

import jax
import psutil

from vitlt.errors import UserError
from vitlt.system.host import cpu_count
from vitlt.system.paths import cache_folder

log = logging.getLogger(__name__)

_COMPILED_CACHE_BYTES = 2 * 10**9
_SHARES_TO_TRY = (1.0, 1 / 4, 1 / 16, 1 / 256)
_trusted_share = ContextVar("trusted_share", default=1.0)  # of the device's memory


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def use_half(precision: str) -> bool:
    return _half_is_faster() if precision == "auto" else precision == "bfloat16"


def _compute_capability() -> str:
    """Such as "7.5" for an NVIDIA GPU and "gfx90a" for AMD's; empty for any other device."""
    return getattr(jax.local_devices()[0], "compute_capability", "")


def is_ampere_or_later() -> bool:
    """Earlier NVIDIA GPUs, such as Colab's T4, only emulate bfloat16 and have no fused attention."""
    major = _compute_capability().partition(".")[0]
    return major.isdecimal() and int(major) >= 8


@cache
def _half_is_faster() -> bool:
    if jax.default_backend() == "gpu":
        return is_ampere_or_later() or _compute_capability().startswith("gfx")
    cpuinfo = Path("/proc/cpuinfo")
    return not on_cpu() or (cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text())


def jit(function: Callable[..., Any], *, deterministic: bool = False, **options: Any) -> Any:
    """`jax.jit` with vitlt's settings, which as flags would reach the user's other programs."""

    @wraps(function)
    def in_full_precision(*arguments: Any, **keywords: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # or a GPU rounds float32 products to ten bits
            return function(*arguments, **keywords)

    exact = {"xla_gpu_deterministic_ops": True} if deterministic and jax.default_backend() == "gpu" else {}
    return jax.jit(in_full_precision, compiler_options=exact, **options)


def map_branching(function: Callable[..., Any], *batches: jax.Array | None) -> Any:
    """`vmap` runs every branch of a `switch` for every image; a CPU does better to loop and take only one."""
    if on_cpu():
        return jax.lax.map(lambda arguments: function(*arguments), batches)
    return jax.vmap(function)(*batches)


def host_memory() -> int:
    return psutil.virtual_memory().total


def memory_limit() -> int:
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] if stats else host_memory()


def device_memory() -> int:
    """Bytes to plan with; a CPU's memory is shared. It does not vary with use, so choices are the same on resume."""
    return int(_trusted_share.get() * memory_limit() / (2 if on_cpu() else 1))


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error)


def retried_with_less_memory[**P, Result](work: Callable[P, Result]) -> Callable[P, Result]:
    """For work that resumes. Another program may hold much of the memory that it was planned for."""

    @wraps(work)
    def retried(*arguments: P.args, **keywords: P.kwargs) -> Result:
        for share in _SHARES_TO_TRY if jax.process_count() == 1 else _SHARES_TO_TRY[:1]:
            if share < 1:
                log.warning("Out of memory; trying a slower way that needs less.")
            token = _trusted_share.set(share)
            try:
                return work(*arguments, **keywords)
            except (MemoryError, ValueError, jax.errors.JaxRuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
            finally:
                _trusted_share.reset(token)
            gc.collect()  # the failed attempt's arrays
        raise UserError(
            "Out of memory. Stop other programs that use this device and run the command again, or lower "
            "--config.batch_size or --config.input.size in a new --workdir."
        )

    return retried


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
        jax.config.update("jax_compilation_cache_max_size", _COMPILED_CACHE_BYTES)
    # Over several GPUs, cuDNN's attention puts a function's address into the program, and so into its key.
    jax.config.update("jax_remove_custom_partitioning_ptr_from_cache_key", True)


def warn_of_unused_gpu() -> None:
    if on_cpu() and has_nvidia_gpu() and os.environ.get("JAX_PLATFORMS") != "cpu":
        log.warning(
            "This machine has an NVIDIA GPU that JAX is not using. Install vitlt's cuda13 extra, or cuda12 for a "
            "V100 or older card or a driver older than 580."
        )
