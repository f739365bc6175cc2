import shutil

import pytest
from learner.training.tiny import FLAGS, learn, step_folder


@pytest.fixture(scope="session")
def first_steps(tmp_path_factory):
    """For each method: a model of two classes, and the folder of its next step."""
    root = tmp_path_factory.mktemp("first-steps")
    for method in FLAGS:
        learn(root / method, step_folder(root, method, ["ball", "crate"]), method, epochs=8, options={"lr": 0.02})
    return {
        "star": (root / "star", step_folder(root, "star", ["cone"], unlabelled=["ball"])),
        "praka": (root / "praka", step_folder(root, "praka", ["cone", "nut"], 4)),
    }


@pytest.fixture
def start(first_steps, tmp_path):
    """Gives a copy of a method's model, and the folder of its next step."""

    def copy(method, name="model"):
        model, folder = first_steps[method]
        return shutil.copytree(model, tmp_path / name), folder

    return copy
