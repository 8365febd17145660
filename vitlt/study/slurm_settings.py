"""`--slurm=partition=gpu,timeout_min=240` as submitit's parameters, each of the type that submitit wants."""

import re
import shlex
from collections.abc import Callable
from typing import Any

from vitlt.errors import UserError, suggestion


def _matching(pattern: str, convert: Callable[[str], Any], wanted: str) -> Callable[[str, str], Any]:
    def read(name: str, text: str) -> Any:
        if not re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII):
            raise UserError(f"--slurm's {name} takes {wanted}, not {text!r}.")
        return convert(text)

    return read


def _switch(text: str) -> bool | str:
    return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)


_TEXT = _matching(r".+", str, "a line of text")
_COUNT = _matching(r"[1-9]\d*", int, "a whole number above 0")
_MINUTES = _matching(r"[1-9]\d*", int, "a whole number of minutes")  # submitit works out when to requeue from it
_GPUS = _matching(r"\d+|[\w.-]+:[1-9]\d*", lambda text: int(text) if text.isdecimal() else text, "1, or a100:1")
_ONE = _matching("1", int, "only 1, since each job is one process")
_SWITCH = _matching("true|false|0|1", _switch, "True or False")
_COMMAND = _matching(r".+", lambda text: [text], "a shell command")
_TEXTS = (
    "name partition qos account constraint comment exclude nodelist gres dependency wckey mail_type mail_user "
    "mem mem_per_cpu mem_per_gpu"
)
_SETTINGS = dict.fromkeys(_TEXTS.split(), _TEXT) | {
    "cluster": _matching("slurm|local", str.lower, "slurm or local"),
    "timeout_min": _MINUTES,
    "signal_delay_s": _COUNT,
    "cpus_per_task": _COUNT,
    "cpus_per_gpu": _COUNT,
    "gpus_per_node": _GPUS,
    "gpus_per_task": _GPUS,
    "mem_gb": _matching(r"(?=.*[1-9])\d*\.?\d+", float, "a number above 0"),
    "nodes": _ONE,
    "tasks_per_node": _ONE,
    "exclusive": _matching("true|false|0|1|user|mcs|topo", lambda text: _switch(text) or None, "True, user or mcs"),
    "stderr_to_stdout": _SWITCH,
    "use_srun": _SWITCH,
    "setup": _COMMAND,
    "teardown": _COMMAND,
    "srun_args": _matching(r"""([^'"\\\n]|'[^']*'|"[^"\\]*")+""", shlex.split, "flags, with any quotes closed"),
}
_ALIASES = {"time": "timeout_min", "job_name": "name", "num_gpus": "gpus_per_node", "ntasks_per_node": "tasks_per_node"}
_UNPREFIXED = ("cluster", "name", "timeout_min", "mem_gb")  # the rest go to the executor without submitit's own check
_LOCAL = ("cluster", "timeout_min", "gpus_per_node", "setup", "nodes", "tasks_per_node")

# Each of these asks for one resource in several ways, of which Slurm takes one. The first may be a default.
_GPU_REQUESTS = ("gpus_per_node", "gpus_per_task", "gres")
_CPU_REQUESTS = ("cpus_per_task", "cpus_per_gpu")
_MEMORY_REQUESTS = ("mem_gb", "mem", "mem_per_cpu", "mem_per_gpu")
_DEFAULTS = {"cluster": "slurm", "name": "vitlt", "timeout_min": 24 * 60}


def parse_settings(text: str) -> dict[str, Any]:
    """`cluster=local` tries the jobs on this machine."""
    given = _given(text)
    if local := given.get("cluster") == "local":
        if ignored := next((name for name in given if name not in _LOCAL), None):
            raise UserError(f"--slurm's {ignored} has no effect with cluster=local. Drop it.")
        if isinstance(given.get("gpus_per_node"), str):
            raise UserError("With cluster=local, --slurm's gpus_per_node takes a number alone.")
    settings: dict[str, Any] = _DEFAULTS | given
    for ways, default in ((_GPU_REQUESTS, 0 if local else 1), (_CPU_REQUESTS, 8), (_MEMORY_REQUESTS, None)):
        asked = [name for name in ways if given.get(name) and (name != "gres" or "gpu" in given[name])]
        if len(asked) > 1:
            raise UserError(f"--slurm's {asked[0]} and {asked[1]} ask for the same thing. Keep one.")
        settings[ways[0]] = given.get(ways[0], None if asked else default) or None
    if "gpus_per_task" in given:  # which Slurm refuses without a number of tasks
        settings["tasks_per_node"] = 1
    prefix = f"{settings['cluster']}_"
    return {name if name in _UNPREFIXED else prefix + name: v for name, v in settings.items() if v is not None}


def _given(text: str) -> dict[str, Any]:
    given: dict[str, Any] = {}
    # A value may be a list, as in partition=gpu,long, so a comma ends it only before another setting.
    for word in filter(None, re.split(rf",\s*(?=[\w-]+=|(?:{'|'.join(_SETTINGS)})(?:,|$))", text.strip(", "))):
        name, equals, value = word.partition("=")
        name = _ALIASES.get(name, name)
        if not equals:
            raise UserError(f"--slurm takes settings such as partition=gpu,timeout_min=240, not '{word}'.")
        if name not in _SETTINGS:
            hint = suggestion(name, _SETTINGS) or f" It has {', '.join(sorted(_SETTINGS))}."
            raise UserError(f"--slurm has no setting '{name}'.{hint}")
        parsed = _SETTINGS[name](word.partition("=")[0], value.strip())
        if name in given and not isinstance(parsed, list):
            raise UserError(f"--slurm's {name} is given twice. Keep one.")
        given[name] = given[name] + parsed if name in given else parsed
    return given
