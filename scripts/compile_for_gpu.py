"""Compiles a run's train step and evaluation for H100s on a machine that has none, and says what the compiler made.

    python scripts/compile_for_gpu.py --data_dir=DATA [--devices=4] [--out=FOLDER] cifar10_lt:deit_t,drw240 ...

Nothing is run, so this says nothing of speed or accuracy. It needs the cuda13 extra and, for
cuDNN, NVIDIA's libcuda.so.1 (conda-forge's cuda-compat has it) on LD_LIBRARY_PATH.
"""

import argparse
import os
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies

from vitlt.config import load_config
from vitlt.evaluation import outputs
from vitlt.models import variable_shapes
from vitlt.system import backend, sharding
from vitlt.training import feed, program
from vitlt.training.plan import Plan
from vitlt.training.run import dataset_for
from vitlt.training.state import initial_state

_MEMORY = 80 * 10**9
_H100 = f"""
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {{
  cuda_compute_capability {{ major: 9 feature_extension: ACCELERATED_FEATURES }}
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 device_memory_size: {_MEMORY} memory_bus_width: 5120 memory_bandwidth: 3352320000000
  runtime_version: "13.2.0" driver_version: "13.2.0" compile_time_toolkit_version: "13.2.0" dnn_version: "9.23.0"
}}
"""
_OPERATIONS = r" (fusion|custom-call|all-reduce|all-gather|all-to-all|collective-permute)(?:-start)?\("


def pretend(count: int) -> None:
    """Puts devices that can only be compiled for in place of the real ones, and shapes in place of arrays."""
    os.environ["XLA_FLAGS"] = "--xla_gpu_cudnn_deviceless_compilation_mode=CUDNN_DEVICELESS_COMPILATION_ALWAYS"
    jax.config.update("jax_platforms", "cpu")
    devices = topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology=f"1x1x{count}").devices
    mesh = jax.sharding.Mesh(np.array(devices), ("batch",))

    def placed(array: Any, where: jax.sharding.Sharding) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=where)

    jax.default_backend, jax.device_count = lambda: "gpu", lambda: count
    backend._compute_capability, backend.memory_limit = lambda: "9.0", lambda: _MEMORY
    sharding._mesh = lambda: mesh
    sharding.replicate = partial(jax.tree.map, lambda array: placed(array, sharding.replicated()))
    sharding.replicate_read_only = sharding.replicate
    sharding.shard = lambda array, axis=0: placed(array, sharding.by_batch(axis))


def programs(plan: Plan) -> dict[str, Any]:
    """The last phase's longest dispatch, and evaluation."""
    model, size, span, loading = plan.model(), plan.inputs.size, plan.spans[-1], feed.choose_loading(plan)
    state = sharding.replicate(jax.eval_shape(partial(initial_state, plan), variable_shapes(model, size)))
    batch = next(feed.batches(plan, span, [range(feed.dispatch_for(plan, loading).steps)], loading))
    spec, constants = program.step_spec(plan, span.phase, None), feed.constants_of(plan, loading, None)
    images = sharding.shard(np.empty((outputs.batch_size_for(plan.inputs), size, size, 3), np.uint8))
    return {
        "train": program.compiled_steps(plan, spec, state, constants, batch),
        "evaluate": outputs._compiled(model, plan.inputs, False).lower(state.variables, images).compile(),
    }


def summary(compiled: Any) -> str:
    text = compiled.as_text()
    counts = Counter(re.findall(_OPERATIONS, text))
    # A GPU waits for the host at each turn of these.
    counts["loops of unknown length"] = len(re.findall(r" while\((?!.*known_trip_count)", text))
    scratch = f"{compiled.memory_analysis().temp_size_in_bytes / 1e9:.2f} GB of scratch"
    return ", ".join([scratch, *(f"{count} {name}" for name, count in counts.items())])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("configs", nargs="+", metavar="FILE:WORDS")
    parser.add_argument("--data_dir")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--out", type=Path, help="a folder for the programs' text")
    arguments = parser.parse_args()
    pretend(arguments.devices)
    for number, words in enumerate(arguments.configs, 1):
        config = load_config(words)
        for task, compiled in programs(Plan(config, dataset_for(config, arguments.data_dir))).items():
            print(f"{words}, {task}: {summary(compiled)}", flush=True)
            if arguments.out:
                arguments.out.mkdir(parents=True, exist_ok=True)
                (arguments.out / f"{number}-{task}.hlo").write_text(compiled.as_text())


if __name__ == "__main__":
    main()
