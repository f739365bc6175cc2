"""The score and the fit of a classifier, on simulated features and through whole steps."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.stats import multivariate_t

from cil import Learner, Predictor
from cil.learner.mixture.classifier.calibration import PLAIN_DIMENSIONS, pooled_ratios, unknown_ratio
from cil.learner.mixture.classifier.cross_validation import MOST_IMAGES, CrossValidation, without
from cil.learner.mixture.classifier.discriminant import Discriminant
from cil.learner.mixture.classifier.step import class_statistics
from cil.learner.mixture.memory.statistics import Memory
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.manifest import Manifest, Settings
from cil.tools.scenes import write_classification

WIDTH = PLAIN_DIMENSIONS
RECIPE = {"layers": [1], "channels": [1], "centres": 1, "rank": 256, "shrinkage": 0.3, "by_angle": True}
SETTINGS = Settings(task="classification", method="mixture", backbone="", size=(14, 14), recipe=RECIPE)


class Classes:
    """Gaussian classes, scaled to the length of real features. The smaller `apart`, the more alike they are."""

    def __init__(self, count, apart=1.0, seed=0):
        self.generator = torch.Generator().manual_seed(seed)
        self.means = 2 * self.noise(1) + apart * self.noise(count)

    def noise(self, count):
        return torch.randn(count, WIDTH, generator=self.generator)

    def draw(self, each):
        places = torch.arange(len(self.means)).repeat_interleave(each)
        features = self.means[places] + self.noise(len(places))
        return torch.nn.functional.normalize(features) * WIDTH**0.5, places


def learned(features, places, validation=None):
    items = zip(features, places.tolist(), strict=True)
    values = (places.unique() + 1).tolist()
    statistics = class_statistics(validation.sampling(items) if validation else items, values, WIDTH)
    return Memory.empty(torch.zeros(WIDTH), torch.ones(WIDTH)).joined(*statistics)


def answers(classifier, features):
    session = onnxruntime.InferenceSession(classifier.graph())
    labels, scores = session.run(["labels", "score"], {"features": features.numpy()})
    assert labels.tolist() == classifier(features).tolist()
    return labels, scores


def odds(scores):
    return scores / (1 - scores)


def accuracy_and_mean_score(count, each, apart):
    right, scores = [], []
    for seed in range(8):
        classes = Classes(count, apart, seed)
        classifier = Discriminant.of(learned(*classes.draw(each)), SETTINGS)
        features, places = classes.draw(200 // count)
        labels, found = answers(classifier, features)
        right.append(labels == places.numpy() + 1)
        scores.append(found)
    return np.mean(right), np.mean(scores)


@pytest.mark.parametrize(("count", "each", "apart"), [(20, 3, 0.6), (5, 30, 0.3), (50, 500, 0.4)])
def test_the_mean_score_is_close_to_the_accuracy(count, each, apart):
    accuracy, score = accuracy_and_mean_score(count, each, apart)
    assert 0.4 < accuracy < 0.9
    assert score == pytest.approx(accuracy, abs=0.07)


@pytest.mark.parametrize(("count", "each", "apart"), [(2, 3, 0.4), (2, 1, 2), (30, 1, 2)])
def test_where_the_prior_stands_in_for_images_the_score_errs_low(count, each, apart):
    accuracy, score = accuracy_and_mean_score(count, each, apart)
    assert 0.5 < score < accuracy


@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("each", [3, 500])
def test_new_images_of_a_class_score_high_and_unrelated_ones_low(count, each):
    classes = Classes(count, apart=2)
    classifier = Discriminant.of(learned(*classes.draw(each)), SETTINGS)
    unrelated = torch.cat([Classes(1, seed=seed).draw(1)[0] for seed in range(1, 41)])
    assert np.median(answers(classifier, classes.draw(10)[0])[1]) > 0.9
    assert np.median(answers(classifier, unrelated)[1]) < 0.1


def test_a_varied_class_is_not_held_to_the_spread_of_a_uniform_one():
    classes = Classes(1)
    uniform = Classes(1, seed=1).draw(1)[0].expand(500, -1)
    features, places = torch.cat([classes.draw(10)[0], uniform]), torch.tensor([0] * 10 + [1] * 500)
    labels, scores = answers(Discriminant.of(learned(features, places), SETTINGS), classes.draw(20)[0])
    assert set(labels) == {1} and scores.min() > 0.9


def test_among_known_classes_the_score_is_the_posterior_of_heavy_tailed_ones():
    classes = Classes(3, apart=0.3)
    classifier, features = Discriminant.of(learned(*classes.draw(500)), SETTINGS), classes.draw(10)[0]
    whitened = ((features - classifier.origin) @ classifier.whitening).numpy()
    densities = [multivariate_t(mean, df=1e-6).logpdf(whitened) for mean in classifier.normalised_means.numpy()]
    tempered = torch.tensor(np.transpose(densities)) * 2 / (WIDTH * classifier.temperature)
    assert answers(classifier, features)[1] == pytest.approx(tempered.softmax(1).amax(1).numpy(), abs=0.01)


def test_the_images_behind_identical_means_get_a_finite_and_shared_score():
    image = Classes(1).draw(1)[0]
    classifier = Discriminant.of(learned(image.expand(4, -1), torch.tensor([0, 0, 1, 1])), SETTINGS)
    assert answers(classifier, image)[1] == pytest.approx([0.5])


@pytest.mark.parametrize("notches", [-5, -1, 1, 5])
def test_each_notch_of_sensitivity_doubles_the_odds_of_its_class(notches):
    classes = Classes(3, apart=0.3)
    memory = learned(*classes.draw(30))
    half_familiar = classes.draw(50)[0] + 0.45 * classes.noise(150)  # where "none of them" has a share
    features = torch.cat([classes.draw(50)[0], half_familiar])
    labels, scores = answers(Discriminant.of(memory, SETTINGS), features)
    new_labels, new_scores = answers(Discriminant.of(memory, SETTINGS, {2: notches}), features)
    kept = (labels == 2) & (new_labels == 2) & (scores < 0.99)
    assert kept.sum() >= 3
    assert odds(new_scores[kept]) == pytest.approx(odds(scores[kept]) * 2.0**notches, rel=0.01)
    changed = labels != new_labels
    assert set((new_labels if notches > 0 else labels)[changed]) == {2}


def test_taking_features_out_gives_the_statistics_of_the_rest():
    features, places = Classes(3).draw(6)
    out = torch.isin(torch.arange(18), torch.tensor([0, 1, 2, 7]))
    found = without(learned(features, places), features[out], places[out] + 1)
    expected = learned(features[~out], places[~out])
    assert found.prototypes.count.tolist() == [3, 5, 6]
    torch.testing.assert_close(found.prototypes.means, expected.prototypes.means)
    torch.testing.assert_close(found.covariance, expected.covariance)


def fit_of(features, places):
    validation = CrossValidation((places.unique() + 1).tolist(), places.bincount().tolist())
    return validation.results(learned(features, places, validation), Manifest.empty(SETTINGS))[0]


def test_classes_that_do_not_differ_fit_badly_although_their_own_images_are_told_apart():
    features, places = Classes(4, apart=0).draw(5)
    assert (Discriminant.of(learned(features, places), SETTINGS)(features) == places + 1).all()
    assert np.mean(list(fit_of(features, places).values())) < 50


@pytest.mark.parametrize("copies", [4, 30])
def test_near_copies_in_any_order_do_not_flatter_the_fit(copies):
    classes = Classes(4, apart=0)
    features, places = (part.repeat_interleave(copies, dim=0) for part in classes.draw(5))
    order = torch.randperm(len(places), generator=classes.generator)
    features = features + 0.03 * classes.noise(len(places))
    assert np.mean(list(fit_of(features[order], places[order]).values())) < 50


def test_the_fit_foretells_the_accuracy_on_new_images():
    classes = Classes(10, apart=0.3)
    training, (features, places) = classes.draw(3 * MOST_IMAGES + 1), classes.draw(200)
    accuracy = 100 * (Discriminant.of(learned(*training), SETTINGS)(features) == places + 1).float().mean()
    assert np.mean(list(fit_of(*training).values())) == pytest.approx(float(accuracy), abs=6)


def test_what_cannot_be_judged_has_no_fit():
    features, places = Classes(2, apart=3).draw(2)
    assert fit_of(features[:3], places[:3]) == {1: 100}
    assert fit_of(features[:2], places[:2]) == {}


def test_a_learned_model_is_sure_of_its_classes_and_not_of_noise(classifier, photos):
    predictor, noise = Predictor(classifier), np.random.default_rng(0).integers(0, 256, (56, 56, 3), np.uint8)
    assert np.median([predictor.predict(path).score for path in photos("ball", "crate", seed=1).glob("*/*")]) > 0.9
    assert predictor.names[predictor.predict(noise).labels] == "unknown"
    Learner(classifier).set_sensitivity("ball", 1)
    assert Predictor(classifier).predict(noise).labels == 0
    Learner(classifier).set_unknown("off")
    answer = Predictor(classifier).predict(noise)
    assert answer.score < 0.1 and predictor.names[answer.labels] in ("ball", "crate")


def test_the_threshold_for_unknown_makes_room_for_classes_whose_images_lie_far_out():
    far_out = np.random.default_rng(0).lognormal(0, 0.1, (2, 2000))
    assert np.mean(far_out[1] > unknown_ratio(pooled_ratios(far_out[0]))) == pytest.approx(0.02, abs=0.012)
    assert unknown_ratio(pooled_ratios(far_out[0] / 3)) == pytest.approx(0.907, abs=0.001)
    assert unknown_ratio(pooled_ratios(far_out[0, :0])) == 1


def test_a_class_of_two_single_images_is_stored_as_their_mean(classifier, photos):
    for seed in (1, 2):
        Learner(classifier).learn(photos("cone", count=1, seed=seed))
    assert ModelFolder(classifier).load().tensors["rows/images"].tolist() == [6, 6, 2]


def test_a_released_model_gets_the_score_with_its_next_step(tmp_path):
    model = shutil.copytree(Path(__file__).parents[2] / "compatibility/format1/mixture-angles", tmp_path / "model")
    stripes = np.zeros((56, 70, 3), np.uint8)
    stripes[::2] = 255
    assert Predictor(model).predict(stripes).score > 0.9
    Learner(model).learn(write_classification(tmp_path / "step", ["cone"], 6, size_wh=(70, 56)))
    assert Predictor(model).predict(stripes).score < 0.5


def test_a_step_reports_its_fit_and_a_sensitivity_outlasts_it(classifier, photos):
    learner, step = Learner(classifier), photos("cone")
    learner.set_unknown("off")
    twin = shutil.copytree(classifier, classifier.with_name("twin"))
    noise = np.random.default_rng(0).integers(0, 256, (56, 56, 3), np.uint8)
    assert Learner(twin).learn(step).fit == {"cone": 100}
    plain = Predictor(twin).predict(noise)
    for name in ("ball", "crate"):
        learner.set_sensitivity(name, 2)
    learner.learn(step)
    learner.set_sensitivity("cone", 2)
    raised = Predictor(classifier).predict(noise)
    assert raised.labels == plain.labels
    assert raised.score / plain.score == pytest.approx(4, rel=0.1)  # a small score is nearly its odds
