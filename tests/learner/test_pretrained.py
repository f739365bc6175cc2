import hashlib
from dataclasses import replace

import pytest
import torch

from cil import CilError
from cil.learner.pretrained import SOURCES, load_pretrained


def test_every_download_is_pinned():
    for source in SOURCES.values():
        assert source.release or (source.checksum and len(source.revision) == 40)


def test_a_release_is_refused_unless_it_has_the_checksum_in_its_name(tmp_path, monkeypatch):
    torch.save({"conv1.weight": torch.ones(2)}, path := tmp_path / "weights")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("CIL_WEIGHTS", raising=False)

    def load(checksum):
        (named := tmp_path / f"resnet101-{checksum}.pth").write_bytes(path.read_bytes())
        monkeypatch.setitem(SOURCES, "resnet101", replace(SOURCES["resnet101"], release=named.as_uri()))
        return load_pretrained("resnet101")

    assert load(hashlib.sha256(path.read_bytes()).hexdigest()[:8])["conv1.weight"].tolist() == [1, 1]
    with pytest.raises(CilError, match="could not be downloaded"):
        load("63fe2227")
