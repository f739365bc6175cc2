import numpy as np

from cil.learner.backbones.dinov2 import fit_dinov2
from cil.learner.pretrained import load_pretrained


def test_the_copy_for_a_machine_without_a_network_makes_the_same_backbone(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "benchmarks")
    from compact_weights import write_compact_weights

    assert write_compact_weights(tmp_path).stat().st_size < 50e6
    whole, compact = (fit_dinov2(load_pretrained("dinov2-small", folder), (56, 42)) for folder in (None, tmp_path))
    assert all(
        np.array_equal(whole[name], compact[name]) and whole[name].dtype == compact[name].dtype for name in whole
    )
