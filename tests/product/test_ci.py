import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SKIPPING = """
import pytest
@pytest.mark.skip(reason="needs an NVIDIA GPU")
def test_expected(): ...
def test_unexpected(): pytest.skip("needs mediamtx")
"""


def test_an_unexpected_skip_fails_in_ci_alone(tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(SKIPPING)
    (tmp_path / "test_whole.py").write_text("import pytest; pytest.importorskip('not_a_package')")
    command = [sys.executable, "-m", "pytest", "-q", "--continue-on-collection-errors"]
    for strict, summary in {"": "3 skipped", "1": "1 failed, 1 skipped, 1 error"}.items():
        environment = os.environ | {"CIL_STRICT_SKIPS": strict, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        assert summary in subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout


def test_the_tests_of_the_lowest_versions_exist():
    for line in (ROOT / ".ci/lowest-tests.txt").read_text().splitlines()[1:]:
        path, _, name = line.partition("::")
        assert f"def {name or 'test_'}" in (ROOT / path).read_text("utf-8"), line
