"""Proposals and the guard, with the real backbone. tests/learner/steps has the rules alone."""

import os
import pty
import shutil
import subprocess

import numpy as np
import pytest
from support import cil_command, folder_bytes, scores

from cil import CilError, Frame, Learner, Mark, Predictor
from cil.runtime.engines.cache import cached
from cil.runtime.engines.cpu import CpuBackend
from cil.runtime.errors import CheckFailed
from cil.runtime.model.folder import ModelFolder
from cil.tools.scenes import draw_scene


def scene(*names, seed=0):
    return draw_scene(names, (112, 84), np.random.default_rng(seed))


def test_background_that_erases_a_class_is_refused_unless_forced(segmenter, scenes):
    learner, before = Learner(segmenter), folder_bytes(segmenter)
    proposal = learner.propose(scenes("ball", "crate", count=24, seed=3) / "images", background=True)
    with pytest.raises(CheckFailed, match=r"(?s)'ball' falls from .* may show a real 'ball'.* unchanged.* --force"):
        learner.commit(proposal)
    assert folder_bytes(segmenter) == before
    assert "against the guard" in learner.commit(proposal, force=True).notes[0]
    assert scores(segmenter, scenes("ball", "crate", seed=1))["ball"] < 50


@pytest.mark.parametrize("complete", [True, ["ball"]], ids=["nothing here", "no ball here"])
def test_a_frame_that_wrongly_denies_a_class_is_judged_by_the_usual_limit(segmenter, complete):
    proposal = Learner(segmenter).propose([Frame(scene("ball", seed=seed)[0], complete=complete) for seed in range(2)])
    before, after = proposal.report.old_classes["ball"]
    assert before / 2 < after < before - 10 and [objection.name for objection in proposal.objections] == ["ball"]


def test_a_second_name_that_takes_a_class_over_is_refused(segmenter, scenes):
    folder, before = scenes("ball", "crate", count=16, seed=3), folder_bytes(segmenter)
    (folder / "classes.txt").write_text("background\norb\ncrate\n")
    with pytest.raises(CheckFailed, match=r"(?s)\A'ball' falls from .* knows as 'ball' is labelled 'orb'") as refusal:
        Learner(segmenter).learn(folder)
    assert "'crate'" not in str(refusal.value) and folder_bytes(segmenter) == before


def test_a_proposal_is_scored_and_answers_as_it_will_be_served(segmenter, scenes):
    learner, val = Learner(segmenter), scenes("ball", count=3, seed=1)
    before, files, image = scores(segmenter, val)["ball"], folder_bytes(segmenter), scene("cone", "ball", seed=9)[0]
    proposal = learner.propose(scenes("cone", count=4), val=val, comment="cones arrived")
    assert folder_bytes(segmenter) == files and not proposal.objections
    foretold, report = proposal.predict(image), learner.commit(proposal)
    served = Predictor(segmenter).predict(image)
    assert (foretold.labels == served.labels).all() and foretold.model_hash == served.model_hash == report.model_hash
    assert report.old_classes["ball"] == pytest.approx((before, scores(segmenter, val)["ball"]))
    assert report.judged_by_class["ball"] == str(val) and "has no labels of 'crate'" in " ".join(report.notes)
    assert ModelFolder(segmenter).load().manifest.steps[-1].comment == "cones arrived"


def test_a_skipped_object_is_listed_without_a_second_pass_of_the_backbone(segmenter, monkeypatch):
    def load(backend, graph, part, load=CpuBackend.load):
        assert part != "backbone"
        return load(backend, graph, part)

    monkeypatch.setattr(CpuBackend, "load", load)
    (marked, cone), (skipped, other), (empty, _) = scene("cone"), scene("cone", seed=1), scene(seed=2)
    frames = [Frame(marked, [Mark("cone", cone == 1)]), Frame(empty), Frame(skipped)]
    proposal = Learner(segmenter).propose(frames)
    assert {(item.frame, item.name) for item in proposal.report.lookalikes} == {(2, "cone")}
    left, top, right, bottom = proposal.report.lookalikes[0].box
    assert (other[top:bottom, left:right] == 1).mean() > 0.3
    (mark,) = proposal.report.marks
    assert mark.after == pytest.approx(100 * (proposal.preview(marked).labels[cone == 1] == 3).mean())


def test_a_proposal_does_not_commit_onto_a_changed_model(classifier, photos):
    learner = Learner(classifier)
    proposal = learner.propose(photos("cone", count=2))
    learner.rename("ball", "orb")
    with pytest.raises(CilError, match="has changed since"):
        learner.commit(proposal, force=True)
    learner.undo()
    report = learner.commit(proposal)
    learner.undo()
    assert learner.redo().model_hash == report.model_hash


def test_a_model_inside_its_images_is_refused(classifier, photos):
    learner = Learner(shutil.move(classifier, (folder := photos("cone", count=2)) / ".model"))
    with pytest.raises(CilError, match=r"would be lost when those images are deleted.* --force"):
        learner.learn(folder)


def test_forget_asks_on_a_terminal(classifier):
    before, (keyboard, terminal) = folder_bytes(classifier), pty.openpty()
    os.write(keyboard, b"\n")
    asked = subprocess.run(cil_command("forget", "ball", "--model", classifier), stdin=terminal, capture_output=True)
    os.close(keyboard), os.close(terminal)
    assert asked.returncode == 2 and b"This is final. [y/N]" in asked.stderr and folder_bytes(classifier) == before


def test_forget_clears_the_cached_engines(classifier, tmp_path, monkeypatch):
    monkeypatch.setenv("CIL_CACHE", str(tmp_path / "cache"))
    cached({"part": "head"}, lambda: b"holds the class")
    Learner(classifier).forget("ball")
    assert cached({"part": "head"}, lambda: b"built again") == b"built again"
