import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def world():
    from adogp.mpi.world import World

    with World() as world:
        yield world


@pytest.fixture
def folder(world):
    """The same temporary folder on every rank."""
    path = Path(world.lead(tempfile.mkdtemp))
    yield path
    world.each(lambda: None)
    world.lead(lambda: shutil.rmtree(path))
