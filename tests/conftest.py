import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_totals(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CIL_DATA", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CIL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CIL_DATA", str(tmp_path_factory.mktemp("data")))  # for servers that outlive one test
        patch.setenv("SOURCE_DATE_EPOCH", "1699963200")  # so that repeated steps have the same bytes across midnight
        patch.delenv("CIL_MODEL", raising=False)
        yield
