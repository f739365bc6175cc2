import numpy as np
import onnxruntime
import pytest
import torch

from cil import CilError
from cil.learner.mixture.classifier.discriminant import Discriminant
from cil.learner.mixture.memory.statistics import Memory, Prototypes
from cil.learner.mixture.recipe import Recipe
from cil.runtime.model.manifest import Settings

RECIPE = {"layers": [1], "channels": [1], "centres": 1, "rank": 2, "shrinkage": 0.5}


def settings(unknown=None, **choices):
    recipe = RECIPE | choices
    return Settings(task="classification", method="mixture", backbone="", size=(14, 14), recipe=recipe, unknown=unknown)


def answers(means, features, unknown=None, **choices):
    """Of the learner and of the graph, which must agree. Whitening changes nothing here."""
    values = torch.arange(1, len(means) + 1)
    prototypes = Prototypes(values, torch.tensor(means), torch.full((len(means),), 1e6), values)
    lda = Discriminant.of(
        Memory(prototypes, torch.eye(2) / 2, torch.zeros(2), torch.ones(2)), settings(unknown, **choices)
    )
    (labels,) = onnxruntime.InferenceSession(lda.graph()).run(["labels"], {"features": np.float32(features)})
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


def test_angles_are_those_of_whitened_features_from_their_own_zero():
    generator = torch.Generator().manual_seed(0)
    means, mixing, features, (mean, unit) = (torch.randn(n, 6, generator=generator) for n in (5, 6, 200, 2))
    prototypes = Prototypes(torch.arange(5), means, torch.full((5,), 1e6), torch.arange(5))
    memory = Memory(prototypes, mixing @ mixing.T, mean, unit.exp())
    lda = Discriminant.of(memory, settings(by_angle=True))
    directions = torch.nn.functional.normalize((means * memory.std + mean) @ lda.whitening)
    assert lda(features).tolist() == (features @ lda.whitening @ directions.T).argmax(1).tolist()


def test_a_recipe_from_a_later_release_is_refused():
    with pytest.raises(CilError, match=r"cannot follow.*flips.*Upgrade"):
        Recipe.of(settings(flips=True))
