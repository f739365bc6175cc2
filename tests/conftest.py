import os
import platform

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# What no installation can give to a machine. With CIL_STRICT_SKIPS, as in CI, a skip for any other reason fails.
EXPECTED_SKIPS = (
    "needs an NVIDIA GPU",
    "cuda is not installed",
    "trt is not installed",
    "only the stand-in counts them",
    "CUDA would load",
    "OpenVINO can emulate bf16 only with AVX-512",
    "it is installed",
    *(() if platform.machine() == "x86_64" else ("needs tensorrt-rtx", "the export needs TensorRT")),
)


def failed_if_unexpected(report):
    if report.skipped and os.environ.get("CIL_STRICT_SKIPS") and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in EXPECTED_SKIPS:
            report.outcome = "failed"
            report.longrepr = f"Skipped unexpectedly: {reason}. Have .ci/run install it, or list it in EXPECTED_SKIPS."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return failed_if_unexpected((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return failed_if_unexpected((yield))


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
