import numpy as np
import pytest

from cil import CilError
from cil.runtime.answers.objects.found import FoundObject
from cil.runtime.answers.prediction import Prediction
from cil.tools.teach import limits
from cil.tools.teach.suggestions import Suggestions, find_doubt

ROI = (10, 0, 30, 20)


def flagged(unfamiliarity, verdict="fail", model_hash="one"):
    place = FoundObject("unfamiliar", 0, unfamiliarity, (12, 4, 6, 6), 36, np.ones((6, 6), bool))
    found = {"unfamiliarity": unfamiliarity, "unfamiliar_places": (place,) * (unfamiliarity > 1), "verdict": verdict}
    return Prediction(np.zeros((20, 40), np.uint8), ("background",), None, model_hash, **found)


def offer(suggestions, grey, unfamiliarity, now):
    suggestions.offer("door", np.full((20, 40, 3), grey, np.uint8), ROI, flagged(unfamiliarity), now)


def greys(suggestions):
    return [int(held.pixels[0, 0, 0]) for held in suggestions.held()]


def test_the_most_unfamiliar_are_held_and_none_is_like_another():
    suggestions = Suggestions()
    for turn, (grey, unfamiliarity) in enumerate([(0, 1.2), (40, 2), (42, 3), (80, 0.5), (120, 4), (160, 5), (200, 6)]):
        offer(suggestions, grey, unfamiliarity, 10 * turn)
    assert greys(suggestions) == [200, 160, 120, 42]
    offer(suggestions, 240, 5, 61)  # the same event as the last
    assert greys(suggestions) == [200, 160, 120, 42]


def test_a_place_is_given_within_the_cameras_region():
    suggestions = Suggestions()
    offer(suggestions, 0, 2, 0)
    (held,) = suggestions.held()
    assert (held.describe()["box"], held.pixels.shape) == ((2, 4, 6, 6), (20, 30, 3))
    assert held.mask()[4:10, 2:8].all() and held.mask().sum() == 36


def test_a_replaced_one_can_still_be_clicked_until_it_expires():
    suggestions = Suggestions()
    offer(suggestions, 0, 2, 0)
    (seen,) = suggestions.held()
    offer(suggestions, 1, 3, 10)
    assert greys(suggestions) == [1] and suggestions.find(seen.id) is seen
    suggestions.expire(10 + limits.FRAME_SECONDS)
    assert not suggestions.held()
    with pytest.raises(CilError, match="no longer here"):
        suggestions.find(seen.id)


def test_what_was_skipped_or_has_been_learned_is_not_asked_again():
    suggestions = Suggestions()
    offer(suggestions, 0, 3, 0)
    offer(suggestions, 100, 2, 10)
    skipped, learned = suggestions.held()
    suggestions.dismiss(skipped, 11)
    offer(suggestions, 1, 9, 20)
    suggestions.revise(learned, flagged(0.7, "pass", "two"))
    assert not suggestions.held()


@pytest.mark.parametrize(("value", "score", "kind"), [(1, 0.99, None), (1, 0.5, "unsure"), (0, 0.9, "unfamiliar")])
def test_a_classifier_has_doubts_about_whole_pictures(value, score, kind):
    doubt = find_doubt(Prediction(np.array(value), ("unknown", "nut"), score, "one"))
    assert (doubt and doubt.kind) == kind


def test_a_covered_lens_is_no_suggestion():
    assert find_doubt(flagged(9, "cannot judge")) is None
