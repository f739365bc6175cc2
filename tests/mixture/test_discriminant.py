import numpy as np
import onnxruntime
import pytest
import torch

from cil.export.head import classification_head
from cil.learner.mixture.discriminant import Discriminant
from cil.learner.mixture.memory import Memory, Rows
from cil.runtime.manifest import Settings

RECIPE = {"layers": [1], "channels": [1], "centres": 1, "rank": 2, "shrinkage": 0.5}


def answers(means, features, unknown=None, **choices):
    """Of the learner and of the graph, which must agree. Whitening changes nothing here."""
    values = torch.arange(1, len(means) + 1)
    rows = Rows(values, torch.tensor(means), torch.full((len(means),), 1e6), values)
    settings = Settings(
        task="classification", method="mixture", backbone="", size=(14, 14), recipe=RECIPE | choices, unknown=unknown
    )
    lda = Discriminant.of(Memory(rows, torch.eye(2) / 2, torch.zeros(2), torch.ones(2)), settings)
    arrays = (part.numpy() for part in (lda.whitening, lda.origin, lda.centres, lda.values))
    graph = classification_head(*arrays, lda.temperature, unknown, lda.rivals.numpy())
    (labels,) = onnxruntime.InferenceSession(graph).run(["labels"], {"features": np.float32(features)})
    assert labels.tolist() == lda(torch.tensor(features)).tolist()
    return labels.tolist()


@pytest.mark.parametrize(("choices", "expected"), [({"by_angle": True}, [1, 2]), ({}, [2, 2])])
def test_a_short_mean_attracts_other_classes_only_by_distance(choices, expected):
    assert answers([[10.0, 0.0], [1.0, 2.0]], [[4.0, 2.0], [1.0, 3.0]], **choices) == expected


def test_a_class_between_two_others_keeps_its_images():
    means = [[10.0, -1.0], [10.0, 0.0], [10.0, 1.0]]
    assert answers(means, [[10.0, -0.6], [10.0, -0.4], [10.0, 0.4], [10.0, 0.6]], by_angle=True) == [1, 2, 2, 3]


def test_unknown_is_measured_from_the_true_means():
    features = [[20.0, 0.5], [0.5, 4.0], [12.0, 0.0]]  # the last lies on the first mean at the common length
    assert answers([[20.0, 0.0], [0.0, 4.0]], features, unknown=1.5, by_angle=True) == [1, 2, 0]
