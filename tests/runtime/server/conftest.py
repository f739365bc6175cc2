import pytest
from runtime.server.harness import serving
from support import BLUE, GREEN, RED, toy_step


@pytest.fixture
def model(tmp_path):
    toy_step(tmp_path / "model", {"red": RED})
    return tmp_path / "model"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Without a source, and shared by the tests that change nothing."""
    folder = tmp_path_factory.mktemp("served") / "model"
    snapshot = toy_step(folder, {"red": RED, 'gr"ün': GREEN, "blue": BLUE})
    with serving(folder) as running:
        running.hash = snapshot.hash
        yield running
