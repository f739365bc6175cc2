import pytest

from cil.learner.device import choose_device


@pytest.fixture(scope="package")
def sam():
    """The real outline model."""
    from cil.learner.data.outlines.sam import Sam

    return Sam(choose_device("cpu"))
