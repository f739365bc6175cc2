import pytest
from runtime.cameras.mosquitto import MOSQUITTO, Mosquitto


@pytest.fixture
def broker(tmp_path):
    if not MOSQUITTO:
        pytest.skip("needs mosquitto")
    running = Mosquitto(tmp_path)
    running.start()
    yield running
    running.kill()
