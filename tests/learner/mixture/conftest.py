"""The real DINOv2-S on small generated scenes."""

import shutil

import pytest

from cil import Learner
from cil.tools.scenes import write_classification, write_segmentation

SIZE = (112, 84)


@pytest.fixture(scope="package")
def scenes(tmp_path_factory):
    def write(*names, count=12, **flags):
        return write_segmentation(tmp_path_factory.mktemp("scenes") / "step", names, count, size_wh=SIZE, **flags)

    return write


@pytest.fixture(scope="package")
def photos(tmp_path_factory):
    def write(*names, count=6, **flags):
        return write_classification(tmp_path_factory.mktemp("photos") / "step", names, count, **flags)

    return write


@pytest.fixture(scope="package")
def _segmenter(tmp_path_factory, scenes):
    path = tmp_path_factory.mktemp("segmenter") / "model"
    Learner(path).learn(scenes("ball", "crate", unlabelled=["cone"]), size=SIZE)
    return path


@pytest.fixture(scope="package")
def _classifier(tmp_path_factory, photos):
    path = tmp_path_factory.mktemp("classifier") / "model"
    Learner(path).learn(photos("ball", "crate"), size=56)
    return path


@pytest.fixture
def segmenter(_segmenter, tmp_path):
    """It knows ball and crate, and has seen cones as background."""
    return shutil.copytree(_segmenter, tmp_path / "segmenter")


@pytest.fixture
def classifier(_classifier, tmp_path):
    return shutil.copytree(_classifier, tmp_path / "classifier")
