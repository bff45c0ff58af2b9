import compileall
import fcntl
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from proxirig.world.robot import load_robot

DATA = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each of the tests' processes would compile its imports, and
    those in a freshly installed environment all of NumPy and SciPy."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if not hasattr(config, "workerinput"):
        for package in ("shared", "services"):
            compileall.compile_dir(config.rootpath / package, quiet=2)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that parallel workers end together."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/live", "tests/calibration")))


@pytest.fixture(scope="session")
def data():
    """The reference data sets, which are other people's and so live outside the repository."""
    if not DATA.is_dir():
        pytest.skip(f"the reference data is not at {DATA}")
    return DATA


@pytest.fixture(scope="session")
def khepera():
    return load_robot("khepera4")


@pytest.fixture(scope="session")
def table_model(tmp_path_factory, khepera, worker_id):
    """A quickly made model of the simulated Khepera of seed 0. Parallel workers share it."""
    from proxirig.calibration.dataset import Dataset
    from proxirig.calibration.training import train
    from tests.support.drives import SQUARE, simulated_drive

    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "table"
    folder.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (path := folder / "model.onnx").exists():
            log, poses = simulated_drive(SQUARE, 120)
            trusted = np.ones(len(log.t), bool)
            dataset = Dataset(khepera, log, log.distances, trusted, poses, SQUARE)
            path.write_bytes(train([dataset], "table").model.content)
    return path


@pytest.fixture(scope="module")
def browser():
    from tests.support.pages import chromium

    with chromium() as launched:
        yield launched
