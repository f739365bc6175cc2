import huggingface_hub
import numpy as np
import onnxruntime
import pytest
import torch
from transformers import Dinov2Model

from cil import CilError
from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.export.graphs.vit import vit_graph
from cil.export.sample import random_weights
from cil.learner.backbones.dinov2 import fit_dinov2
from cil.learner.backbones.vit import Vit
from cil.learner.device import Device
from cil.learner.pretrained import FILE_NAME, SOURCES, load_pretrained
from cil.runtime.engines.check import probe_image

SOURCE = SOURCES["dinov2-small"]


def test_features_equal_those_of_transformers():
    size, taps = (98, 70), {12: 384}
    image = probe_image(size)[None]
    pixels = torch.tensor((image / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        tokens = Dinov2Model.from_pretrained(SOURCE.repository, revision=SOURCE.revision)(pixels).last_hidden_state
    weights = fit_dinov2(load_pretrained("dinov2-small"), size)
    whole = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    for dense, expected in [(True, tokens[:, 1:]), (False, whole / whole.norm() * 768**0.5)]:
        ours = Vit(weights, taps, Device(torch.device("cpu"), torch.float32), dense=dense)(torch.tensor(image))
        (graph,) = onnxruntime.InferenceSession(vit_graph(weights, size, taps, dense=dense)).run(None, {"image": image})
        assert (ours - expected).norm() / expected.norm() < 0.005  # the matrices are rounded to fp16
        np.testing.assert_allclose(graph, ours, atol=1e-3)


def test_only_the_last_block_is_blended_and_only_with_the_patches_around():
    size, taps, device = (70, 42), {1: 16, 2: 64}, Device(torch.device("cpu"), torch.float32)
    weights, image = random_weights(size, 64, 2), probe_image(size)[None]
    plain, blended = (
        Vit(weights, taps, device, dense=True, neighbour_share=share)(torch.tensor(image)).numpy().reshape(3, 5, 80)
        for share in (0, 0.25)
    )
    expected = plain.copy()
    for row, column in np.ndindex(3, 5):
        around = plain[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2, 16:]
        expected[row, column, 16:] = 0.75 * plain[row, column, 16:] + 0.25 * around.mean((0, 1))
    session = onnxruntime.InferenceSession(vit_graph(weights, size, taps, dense=True, neighbour_share=0.25))
    np.testing.assert_allclose(blended, expected, atol=1e-5)
    np.testing.assert_allclose(session.run(None, {"image": image})[0].reshape(3, 5, 80), expected, atol=1e-4)


def test_weights_come_from_a_local_folder_only_if_they_are_the_pinned_ones(tmp_path):
    (tmp_path / FILE_NAME).symlink_to(
        huggingface_hub.hf_hub_download(SOURCE.repository, FILE_NAME, revision=SOURCE.revision)
    )
    assert load_pretrained("dinov2-small", tmp_path)["layernorm.bias"].shape == (384,)
    with pytest.raises(CilError, match="is not the pinned dinov2-base"):
        load_pretrained("dinov2-base", tmp_path)


def test_without_a_network_the_message_says_what_to_fetch(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(CilError, match=f"Fetch {SOURCE.url} elsewhere.*--weights"):
        load_pretrained("dinov2-small")
