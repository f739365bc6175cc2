"""The exported ResNets against torch's, with every weight and statistic random."""

import numpy as np
import onnxruntime
import pytest
import torch
from timm.models.resnet import Bottleneck, ResNet
from torch import nn

from cil.export.graphs.deeplab import binary_heads_graph, deeplab_graph
from cil.export.graphs.graph import IMAGENET_MEAN, IMAGENET_STD
from cil.export.graphs.resnet import resnet_graph
from cil.learner.praka.network import Classifier
from cil.learner.star.network import DeepLabV3, decide
from cil.learner.training.weights import normalise, weight_arrays

SIZE = (330, 50)  # 16 divides neither side, and the widest dilation reaches real cells
IMAGES = np.random.default_rng(0).integers(256, size=(2, *SIZE[::-1], 3), dtype=np.uint8)
PREPARED = normalise(torch.tensor(IMAGES), IMAGENET_MEAN, IMAGENET_STD)


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(network):
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            for tensor in (module.weight, module.running_var):
                tensor.uniform_(0.7, 1.3)
            for tensor in (module.bias, module.running_mean):
                tensor.normal_(0, 0.2)
    return weight_arrays(network.eval())


def run(graph, **inputs):
    return onnxruntime.InferenceSession(graph).run(None, inputs)[0]


def assert_close(found, expected):
    assert np.abs(found - expected.numpy()).max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize("bottlenecks", [False, True])
def test_deeplab(bottlenecks):
    network = DeepLabV3("resnet18-tiny", 3)
    if bottlenecks:  # as in ResNet-50 and -101
        shape = {"channels": (16, 16, 16, 16), "output_stride": 16, "num_classes": 0, "global_pool": ""}
        network.backbone = ResNet(Bottleneck, (1, 2, 1, 3), **shape)
    arrays = randomised(network)
    features = run(deeplab_graph(arrays, SIZE), image=IMAGES)
    assert_close(features, network.features(PREPARED))
    network.heads[0].bias -= network(PREPARED).mean((0, 2, 3))  # so that every answer occurs
    labels = run(
        binary_heads_graph(arrays["heads.0.weight"], arrays["heads.0.bias"], [7, 2, 300], SIZE), features=features
    )
    assert set(labels.ravel()) == {0, 7, 2, 300}
    assert (labels == np.take([0, 7, 2, 300], decide(network(PREPARED)).numpy())).mean() > 0.999


@pytest.mark.parametrize("large_stem", [False, True])
def test_classifier(large_stem):
    network = Classifier("resnet18-tiny", 3, large_stem=large_stem)
    graph = resnet_graph(randomised(network), SIZE, IMAGENET_MEAN, IMAGENET_STD)
    assert_close(run(graph, image=IMAGES), network.backbone(PREPARED))
