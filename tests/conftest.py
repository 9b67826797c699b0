import os
from pathlib import Path

import pytest

from engine.runner.devices import list_visible_gpus
from tests.support.engine_runner import EngineRunner

if not list_visible_gpus():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MACD_TEST_DATA"):
        pytest.skip("MACD_TEST_DATA does not name the directory of real corpora")
    return Path(os.environ["MACD_TEST_DATA"])


@pytest.fixture
def engine(tmp_path):
    """The `engine` command, on an empty workspace. Its processes are killed after the test."""
    with EngineRunner(tmp_path) as runner:
        yield runner


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run of tiny neural models, named "trained". Tests must not change it."""
    with EngineRunner(tmp_path_factory.mktemp("trained")) as runner:
        runner("run", runner.write_neural_config(), "--name", "trained")
        yield runner
