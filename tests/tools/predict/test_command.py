import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runtime.server.harness import flag, flag_labels, write_clip
from support import BLUE, RED, folder_bytes, run_cil, toy_step

from cil.runtime.video import VideoFile


def save(path, pixels=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(flag() if pixels is None else pixels).save(path, **options)


def written(folder="out"):
    return sorted(path.as_posix() for path in folder_bytes(Path(folder)))


def test_a_folder_gives_palette_masks_at_the_original_size_without_torch(model, tmp_path):
    save(tmp_path / "in/a.png", flag(256, 100))
    save(tmp_path / "in/deep/b.v2.BMP")
    (tmp_path / "in/._a.png").write_bytes(b"left by macOS")
    result = run_cil(
        "predict", "in", "--out", "out", "--overlay", "--json", "--model", model, torch=False, cwd=tmp_path
    )
    assert {"images": 2, "engine": "cpu"}.items() <= json.loads(result.stdout).items()
    out = tmp_path / "out"
    assert written(out) == [
        "a.png",
        "classes.txt",
        "deep/b.v2.png",
        "overlays/a.jpg",
        "overlays/deep/b.v2.jpg",
        "verdicts.csv",
    ]
    with Image.open(out / "a.png") as mask:
        assert mask.mode == "P" and (np.asarray(mask) == flag_labels(256, 100)).all()
    assert (out / "classes.txt").read_text("utf-8") == "background\nred\ngrün\nblue\n"


def test_a_step_folder_is_read_without_its_masks(cil, model):
    save("step/images/a.jpg")
    save("step/masks/a.png")
    assert cil("predict", "step", "--out", "out").status == 0
    assert written() == ["a.png", "classes.txt", "verdicts.csv"]


def test_images_with_one_stem_keep_their_suffixes(cil, model):
    for name in ("a.jpg", "A.png", "b.jpg"):
        save(f"in/{name}")
    cil("predict", "in", "--out", "out")
    assert written() == ["A.png.png", "a.jpg.png", "b.png", "classes.txt", "verdicts.csv"]


def test_the_mask_is_upright_as_exif_says(cil, model):
    exif = Image.Exif()
    exif[0x0112] = 6
    save("a.png", np.rot90(flag()), exif=exif)
    cil("predict", "a.png", "--out", "out")
    assert (np.asarray(Image.open("out/a.png")) == flag_labels()).all()


def test_masks_have_16_bits_past_254_classes(cil):
    toy_step("model", {f"class {number}": RED for number in range(254)})
    save("a.png")
    cil("predict", "a.png", "--out", "narrow")
    toy_step("model", {"blue": BLUE})
    cil("predict", "a.png", "--out", "wide", "--overlay")
    narrow, wide = Image.open("narrow/a.png"), Image.open("wide/a.png")
    assert (narrow.mode, wide.mode, np.asarray(wide)[0, -1]) == ("P", "I;16", 256)
    assert Path("wide/classes.txt").read_text().splitlines()[256] == "blue"


def test_classification_writes_a_table_that_runs_no_formula(cil):
    toy_step("model", {'=1+1,"x"': RED, "blue": BLUE}, task="classification")
    save("in/=a.png", np.full((9, 9, 3), RED, np.uint8))
    save("in/sub/ü,b.png", np.full((9, 9, 3), BLUE, np.uint8))
    assert cil("predict", "in", "--out", "out", "--overlay").status == 0
    rows = list(csv.DictReader(Path("out/predictions.csv").read_text("utf-8").splitlines()))
    assert [(row["path"], row["class"]) for row in rows] == [("./=a.png", '\'=1+1,"x"'), ("sub/ü,b.png", "blue")]
    assert all(1 / 3 < float(row["score"]) <= 1 for row in rows)


def test_a_video_gives_a_mask_a_frame_and_an_overlay_video(cil, model):
    write_clip(Path("clip.mp4"), frames=3)
    assert cil("predict", "clip.mp4", "--out", "out", "--overlay").status == 0
    assert written() == ["classes.txt", *(f"clip-00000{n}.png" for n in range(3)), "overlays/clip.mp4", "verdicts.csv"]
    assert (np.asarray(Image.open("out/clip-000002.png")) == flag_labels()).all()
    assert len(list(VideoFile(Path("out/overlays/clip.mp4")))) == 3


def test_broken_images_are_reported_together_and_cost_no_other_result(cil, model):
    save("in/good.png")
    Path("in/empty.jpg").touch()
    Path("in/link.png").symlink_to("nowhere")
    result = cil("predict", "in", "--out", "out")
    assert result.status == 2 and "empty.jpg" in result.err and "link.png" in result.err
    assert written() == ["classes.txt", "good.png", "verdicts.csv"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing --out out", "missing does not exist"),
        ("empty --out out", "holds no images"),
        ("bad.mp4 --out out", "cannot be read as a video"),
        ("in --out in/masks", "in the input folder"),
        ("in/a.png --out in", "overwrite the input"),
        ("in --out model/x", "in the model folder"),
        ("in --out bad.mp4", "is a file"),
        ("in --out out --model empty", "holds no model"),
        ("in --out out --engine tpu", "auto, trt, cuda, cpu"),
        ("in --out out --roi 1,2,3", "X,Y,WIDTH,HEIGHT"),
        ("in --out out --roi 1,0,64,48", "outside a frame of 64x48"),
        ("in --out out --tile 2", "16 or more"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(cil, model, tmp_path, arguments, cause):
    save("in/a.png")
    Path("empty").mkdir()
    Path("bad.mp4").write_text("text")
    before = folder_bytes(tmp_path)
    result = cil("predict", *arguments.split())
    assert result.status == 2 and cause in result.err
    assert folder_bytes(tmp_path) == before
