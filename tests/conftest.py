import gc
import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

# The tests' programs run for a moment, so optimising their machine code costs more than it saves.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# With a worker on each core, BLAS's and PyTorch's own threads would spend their time waiting for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One compilation cache for all workers and subprocesses, and none of the user's own folders."""
    shared = tmp_path_factory.getbasetemp()
    os.environ["VITLT_CACHE_DIR"] = str((shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "cache")
    os.environ.pop("VITLT_DATA_DIR", None)
    os.environ["SUBMITIT_LOG_LEVEL"] = "NOCONFIG"  # its logging set-up would close pytest's captured streams
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # subprocesses share a GPU with this process

    from vitlt.system import backend

    backend.tune_process()


@pytest.fixture(scope="session")
def real_data():
    """A folder with `cifar10/`, `imagenet-sample/` and `odd-images/`; see docs/contributing.md."""
    if "VITLT_TEST_DATA" not in os.environ:
        pytest.skip("VITLT_TEST_DATA is not set")
    return Path(os.environ["VITLT_TEST_DATA"])


@pytest.fixture(autouse=True)
def usual_logging():
    """A command takes over vitlt's logger for its process, after which `caplog` would see nothing."""
    logger = logging.getLogger("vitlt")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def short_collections():
    """JAX's caches grow to millions of objects, which every later collection would walk through."""
    gc.collect()
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # or C++ extensions report their objects as leaked


@pytest.fixture
def optimised():
    """For the few programs that run for longer than it takes to optimise them."""
    import jax

    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture
def in_float32(monkeypatch):
    """As on a machine without bfloat16, for comparisons that are finer than its rounding."""
    from vitlt.system import backend

    monkeypatch.setattr(backend, "_half_is_faster", lambda: False)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, checks its exit status, and returns all that it printed."""
    from vitlt.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.out + printed.err

    return run


@pytest.fixture(scope="session")
def plain_run(tmp_path_factory):
    """A finished CE run of the tiny ViT on the digits. Tests must leave it as it is."""
    from helpers import train_tiny

    return train_tiny("ce", tmp_path_factory.mktemp("plain") / "run")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    from helpers import write_photos

    return write_photos(tmp_path_factory.mktemp("photos"), {"<b>": 30, "=1+1": 15, "a_b&c": 8})
