import io
import json
import tempfile

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from support import folder_bytes
from tools.bench.sources import write_scenes
from typer.testing import CliRunner

from cil import CilError
from cil.learner.training.checkpoint import Checkpoint
from cil.tools.bench import figures, run, stored_images
from cil.tools.bench.figures import Figures
from cil.tools.cli import app
from cil.tools.scenes import write_classification, write_segmentation

NAMES = ["ball", "crate", "cone"]
SMALL = ["--backbone", "resnet18-micro", "--device", "cpu", "--set", "batch=4"]
PRAKA = ["--method", "praka", "--size", "16", *SMALL]


def bench(*arguments):
    result = CliRunner().invoke(app, ["bench", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def objects(tmp_path):
    for seed, split in enumerate(("train", "test")):
        write_classification(tmp_path / "objects" / split, NAMES, 4, size_wh=(16, 16), seed=seed)
    return tmp_path / "objects"


@pytest.fixture
def lessons(monkeypatch):
    """The folder and the options of each step that is learned."""
    seen, learn_step = [], run.learn_step

    def watch(start, data, make_step, progress):
        seen.append((data, make_step.keywords["options"]))
        return learn_step(start, data, make_step, progress)

    monkeypatch.setattr(run, "learn_step", watch)
    return seen


def test_table_json_and_plot_over_seeds_and_orders(objects, tmp_path):
    out = tmp_path / "out"
    table = bench(objects, *PRAKA, "--epochs", 1, "--protocol", "2-1", "--seeds", 2, "--orders", 2, "--out", out)
    report = json.loads((out / "bench.json").read_text())
    assert [result["name"] for result in report["results"]] == ["praka", "praka fine-tuning", "praka joint"]
    for result in report["results"]:
        runs, last = result["runs"], result["summary"]["all"]
        assert {(each["seed"], each["order"]) for each in runs} == {(0, None), (1, None), (0, 1), (1, 1)}
        assert last["mean"] == approx(sum(each["stages"][-1]["all"] for each in runs) / 4)
        assert f"{last['mean']:.1f} ±{last['std']:.1f}" in table
        assert result["published"] is None
    first, second = (each := report["results"][0]["runs"][0])["stages"]
    assert (first["classes"], second["classes"]) == (2, 3)
    assert each["average"] == approx((first["all"] + second["all"]) / 2)
    assert each["forgetting"] == approx(first["old"] - second["old"])
    assert each["store_bytes"] > 3 * 16 * 4 and each["image_bytes"] == 0
    assert Image.open(io.BytesIO((out / "bench.png").read_bytes())).format == "PNG"
    assert {Image.open(out / f"praka-{kind}.png").format for kind in ("weight-norms", "drift")} == {"PNG"}


def without_times(report):
    """Or notes, which say whether it resumed."""
    runs = (each for result in report["results"] for each in result["runs"])
    return [{name: value for name, value in each.items() if name not in ("seconds", "notes")} for each in runs]


def interrupt(monkeypatch, *arguments, after_epochs):
    save, saved = Checkpoint.save, []

    def save_and_stop(checkpoint, epochs_done):
        save(checkpoint, epochs_done)
        saved.append(epochs_done)
        if len(saved) == after_epochs:
            raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Checkpoint, "save", save_and_stop)
        bench(*arguments)


def test_an_interrupted_benchmark_resumes_to_the_same_scores_and_figures(tmp_path, monkeypatch, lessons):
    data = write_scenes(tmp_path / "data", [["ball"], ["ball", "crate"], ["crate", "cone"]], 2)
    command = [data, "--method", "star,star-m", *SMALL, "--size", "64x48", "--epochs", 2, "--protocol", "1-1"]
    command += ["--set", "lr=0.001", "--no-baselines", "--json", "--out"]
    whole = json.loads(bench(*command, tmp_path / "whole"))
    # STAR is finished, and STAR-M is half way through its last step.
    interrupt(monkeypatch, *command, tmp_path / "resumed", after_epochs=3 * 2 + 2 + 1)
    lessons.clear()
    resumed = json.loads(bench(*command, tmp_path / "resumed"))
    assert len(lessons) == 1 and "Resumed after epoch 1 of 2." in resumed["notes"]
    assert without_times(resumed) == without_times(whole)
    files, expected = (folder_bytes(tmp_path / name) for name in ("resumed", "whole"))
    assert sorted(map(str, files)) == ["bench.json", "bench.png", "star-m-steps.png", "star-steps.png"]
    assert all(files[path] == expected[path] for path in files if path.suffix == ".png")


def test_the_legend_names_a_class_that_only_a_wrong_answer_shows(tmp_path, monkeypatch):
    data = write_scenes(tmp_path / "data", [["ball"], ["cone"], ["crate"]], 2)
    drawn = []
    monkeypatch.setattr(figures, "EXAMPLES", 1)  # an image of the one later class, crate
    monkeypatch.setattr(figures, "places_of", lambda learned, images: [np.full((4, 4), 2)])
    monkeypatch.setattr(figures, "to_png", lambda figure: drawn.append(figure) or b"")
    flags = ["--size", "64x48", "--epochs", 1, "--protocol", "2-1", "--no-baselines", "--out", tmp_path / "out"]
    bench(data, "--method", "star", *SMALL, *flags)
    assert [text.get_text() for text in drawn[0].legends[0].get_texts()] == ["cone", "crate"]


@pytest.mark.parametrize(
    ("change", "steps"), [("none", 1), ("damage", 2), ("flag", 2), ("training image", 2), ("test image", 2)]
)
def test_only_a_whole_journal_of_the_same_work_is_resumed(objects, tmp_path, monkeypatch, lessons, change, steps):
    monkeypatch.setattr(Figures, "finish", lambda *arguments: None)
    command = [objects, *PRAKA, "--epochs", 1, "--protocol", "2-1", "--no-baselines", "--out", tmp_path / "out"]
    interrupt(monkeypatch, *command, after_epochs=2)
    if change == "damage":
        (entry := tmp_path / "out/bench-journal/first-step").write_bytes(entry.read_bytes()[:-1])
    if change.endswith("image"):
        next(objects.glob("test/ball/*" if change == "test image" else "train/ball/*")).unlink()
    lessons.clear()
    bench(*command, *(["--set", "threshold=0.5"] if change == "flag" else []))
    assert len(lessons) == steps


def test_praka_remembers_what_fine_tuning_forgets(objects, lessons):
    report = json.loads(bench(objects, *PRAKA, "--epochs", 20, "--set", "lr=0.01", "--protocol", "2-1", "--json"))
    praka, fine_tuning, _ = (result["summary"] for result in report["results"])
    assert praka["old"]["mean"] >= fine_tuning["old"]["mean"] + 25
    # The first step is shared.
    assert [data.names[1:] for data, _ in lessons] == [
        ("ball", "cone"),
        ("crate",),
        ("crate",),
        ("ball", "cone", "crate"),
    ]
    assert [options.get("replay") for _, options in lessons] == [None, None, "off", None]


def test_mixture_remembers_what_its_fine_tuning_forgets(objects):
    report = json.loads(bench(objects, "--size", 56, "--protocol", "2-1", "--device", "cpu", "--json"))
    old = {result["name"]: result["summary"]["old"]["mean"] for result in report["results"]}
    assert min(old["mixture"], old["mixture joint"]) >= old["mixture fine-tuning"] + 50


def test_star_m_trains_on_stored_images_and_writes_nothing(tmp_path, monkeypatch, lessons):
    for name in NAMES:
        part = write_segmentation(tmp_path / "parts" / name, [name], 5, size_wh=(64, 48))
        for path in part.glob("*/scene*"):
            (target := tmp_path / "data" / path.parent.name / f"{name}-{path.name}").parent.mkdir(
                parents=True, exist_ok=True
            )
            picture = Image.open(path)
            (
                picture.point(lambda v, name=name: v * (1 + NAMES.index(name))) if path.suffix == ".png" else picture
            ).save(target)
    (tmp_path / "data" / "classes.txt").write_text("\n".join(["background", *NAMES]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("CIL_MODEL", str(tmp_path / "model"))
    monkeypatch.setattr(stored_images, "STORED_IMAGES", 3)
    before = folder_bytes(tmp_path)
    flags = ["--size", "64x48", "--epochs", 1, "--protocol", "1-1", "--disjoint", "--no-baselines", "--json"]
    report = json.loads(bench("data", "--method", "star,star-m", *SMALL, *flags))
    assert folder_bytes(tmp_path) == before
    assert [len(data.samples) for data, _ in lessons] == [4, 4, 4, 4 + 3, 4 + 3]
    assert all(not sample.load()[1].any() for sample in lessons[-1][0].samples[4:])  # their old classes are unlabelled
    assert all(options["setting"] == "disjoint" for _, options in lessons)
    assert [result["summary"]["image_bytes"]["mean"] > 0 for result in report["results"]] == [False, True]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "pass"], "no method 'pass'"),
        (["--method", "praka,star"], "segmentation only"),
        (["--method", "praka", "--disjoint"], "--disjoint is for segmentation"),
        (["--seeds", "0"], "--seeds 0 is out of range"),
        (["--tile", "64"], "--tile is for segmentation"),
        (["--shots", "0"], "--shots 0 is out of range"),
        (["--class-order", "ball,dog"], "names 'dog'"),
        (["--out", "objects/results"], "takes no outputs"),
    ],
)
def test_a_mistake_is_refused_before_any_training(objects, monkeypatch, lessons, flags, message):
    monkeypatch.chdir(objects.parent)
    with pytest.raises(CilError, match=message):
        bench(objects, *flags)
    assert not lessons
