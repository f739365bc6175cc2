"""Passes that are cut short."""

import threading
import time

import numpy as np
import pytest
from runtime.engines.test_reuse import BACKENDS, SCENE, SIZE, computed, play, with_spot

from cil.export.sample import sample_step
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.interruption import Interrupted, Interruption, interruptible_by
from cil.runtime.engines.reuse import Reuse

STEP = sample_step(SIZE, width=128, depth=6)


def cut_in_the_middle(run):
    """The library's own error, which shows that it had begun."""
    start = time.perf_counter()
    run()
    for delay in np.random.default_rng(0).uniform(0, time.perf_counter() - start, 300):
        interruption = Interruption()
        (timer := threading.Timer(delay, interruption.request)).start()
        try:
            with interruptible_by(interruption):
                run()
        except Interrupted as error:
            if error.__cause__:
                return error.__cause__
        finally:
            timer.join()
    return None


@pytest.mark.parametrize("part", ["backbone", "partial"])
@pytest.mark.parametrize("name", ["cpu", "int8"])
def test_a_stage_on_the_cpu_stops_in_the_middle_and_runs_as_before_afterwards(name, part):
    trunk = Engine(BACKENDS[name](), STEP).trunk
    stage = trunk.partial() if part == "partial" else trunk.backbone
    tensors = {"image": SCENE[None], "tokens": np.arange(81, dtype=np.int32)}
    before = stage(tensors)["features"].copy()
    assert cut_in_the_middle(lambda: stage(tensors))
    np.testing.assert_array_equal(stage(tensors)["features"], before)


@pytest.mark.parametrize("then", [SCENE, with_spot(30)], ids=["gone again", "still there"])
@pytest.mark.parametrize("cut_before", ["_partial", "_head"])
def test_reuse_goes_on_after_a_cut_and_keeps_nothing_of_it(cut_before, then, monkeypatch):
    step, reuse, interruption = LoadedStep(Engine(CpuBackend(), STEP), Region()), Reuse(), Interruption()
    play(step, [SCENE], reuse)
    owner = step.engine if cut_before == "_head" else step.engine.trunk
    stage = getattr(owner, cut_before)

    def cut_as_it_ends(tensors):
        stage(tensors)
        interruption.request()
        return stage(tensors)

    with monkeypatch.context() as patch, interruptible_by(interruption), pytest.raises(Interrupted):
        patch.setattr(owner, cut_before, cut_as_it_ends)
        step.predict(with_spot(30), reuse, 0)
    after, undisturbed = play(step, [then], reuse), play(step, [SCENE, with_spot(30), then])
    assert computed(after)[0] <= 1
    np.testing.assert_allclose(after[0].small_confidence, undisturbed[-1].small_confidence, atol=1e-3)
