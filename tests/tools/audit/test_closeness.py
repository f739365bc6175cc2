import numpy as np
import pytest

from cil.runtime.model.manifest import Manifest, Settings
from cil.runtime.model.store import Store
from cil.tools.audit.closeness import closest_pairs

MANY = 1e12  # features, so that chance plays no part


def pairs(owners, centres, tensors, count=MANY):
    settings = Settings(task="classification", method="any", backbone="toy", size=(8, 8), recipe={})
    manifest = Manifest.empty(settings).with_classes((name, "0" * 16) for name in "abcd")
    rows = {"rows/class": owners, "rows/centre": centres, "rows/count": np.full(len(owners), count)}
    return closest_pairs(Store(manifest, {name: np.array(value) for name, value in (rows | tensors).items()}))


def test_mixture_distance_is_mahalanobis_under_the_shared_covariance():
    rng = np.random.default_rng(0)
    centres, axes = rng.integers(-127, 128, (2, 6)), rng.integers(-127, 128, (2, 6))
    scale, axis_scale, floor = np.array([0.02, 0.03]), np.array([0.01, 0.04]), rng.uniform(0.2, 1, 6)
    tensors = {"rows/scale": scale, "shared/axes": axes, "shared/axis_scale": axis_scale, "shared/floor": floor}
    gap, spread = centres[0] * scale[0] - centres[1] * scale[1], axes * axis_scale[:, None]
    expected = np.sqrt(gap @ np.linalg.solve(spread.T @ spread + np.diag(floor**2), gap))
    assert pairs([1, 2], centres, tensors)[0].distance == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("tensors", [{"shared/radius": [2.0]}, {"rows/spread": np.full((4, 2), 2.0)}])
def test_each_class_is_listed_with_its_nearest_and_background_is_not(tensors):
    found = pairs([0, 1, 2, 3], [[0, 0], [0, 0], [6, 0], [6, 20]], tensors)
    assert [(*pair.classes, pair.distance, pair.confusable) for pair in found] == [
        ("a", "b", 3, True),
        ("b", "c", 10, False),
    ]


def test_centres_strung_towards_another_class_bring_it_closer():
    (pair,) = pairs([1, 1, 2], [[-4, 0], [4, 0], [12, 0]], {"shared/radius": [1.0]})
    assert pair.distance == 4  # 12 / sqrt(1 + 16 / 2)


def test_two_small_samples_of_one_class_are_flagged():
    means = np.random.default_rng(0).normal(size=(2, 10, 384)).mean(1)
    assert np.linalg.norm(means[0] - means[1]) > 8
    assert pairs([1, 2], means, {"shared/radius": [1.0]}, count=10)[0].confusable


@pytest.mark.parametrize(("gap", "count"), [(2, 5), (2, 30), (12, 30)])
def test_the_distance_is_not_flattered_by_a_covariance_of_few_features(gap, count):
    features = np.random.default_rng(0).normal(size=(2, count, 384))
    features[1, :, 0] += gap
    offsets = (features - features.mean(1, keepdims=True)).reshape(-1, 384)
    ones = {"rows/scale": np.ones(2), "shared/axis_scale": np.ones(2 * count), "shared/floor": np.full(384, 0.01)}
    (pair,) = pairs([1, 2], features.mean(1), ones | {"shared/axes": offsets / np.sqrt(2 * count)}, count)
    assert (pair.confusable, pair.too_few_images) == (gap < 4, count < 10) and pair.distance < 1.5 * gap


def test_one_class_or_no_spread_is_no_fault():
    assert pairs([1], [[1, 1]], {"shared/radius": [0.0]}) == []
    assert pairs([1, 2], [[1, 1], [1, 1]], {"shared/radius": [0.0]})[0].distance == 0
