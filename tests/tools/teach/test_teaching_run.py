"""A whole teaching run: one real server under strace, with the real backbone and outline model, taught in Chromium."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from base64 import b64decode
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import pytest
from browser import chromium, drag, on_screen, visiting
from PIL import Image
from playwright.sync_api import expect
from runtime.server.harness import Server, png
from support import cil_command, folder_bytes, run_cil
from tools.audit.test_learn_writes import RENAMES, WRITES, holds_any, write_noise, written_files
from tools.teach.scenes import centre, iou, scene, wait_for

from cil.learner.data.outlines.windows import bounding_box
from cil.runtime.files import write_atomically
from cil.runtime.model.folder import OBJECT_NAME, ModelFolder
from cil.tools.scenes import write_segmentation
from cil.tools.teach.marks import RunMask, mask_runs

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

GUIDE = Path(__file__).parents[3] / "docs/guides/teach-your-camera.md"
SIZE = (168, 126)
IMAGE, MASKS = scene("ball", "cone")
# A teacher soon counts as gone, so that the next test need not wait for the desk.
_START = "from cil.tools.teach import limits; limits.ABSENCE_SECONDS = 8; from cil.tools.cli import main; main()"


def guide_commands():
    blocks = re.findall(r"```sh\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    return [shlex.split(line, comments=True)[1:] for block in blocks for line in block.splitlines()]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("teaching")


@pytest.fixture(scope="module")
def server(work):
    """The guide's first command, with a picture for a camera."""
    from cil.learner.pretrained import load_pretrained

    for name in ("dinov2-small", "sam2.1-hiera-tiny"):
        load_pretrained(name)  # so that no download is among the writes
    (work / "camera.png").write_bytes(png(IMAGE))
    serve = [*guide_commands()[0], "--source", "camera.png", "--port", "0", "--size", "112x84", "--device", "cpu"]
    trace = ["strace", "-f", "--seccomp-bpf", "-y", "-o", work / "trace", f"--trace={WRITES},{RENAMES}"]
    command = [*trace, sys.executable, "-c", _START, *serve, "--model", work / "cil-model"]
    places = {"CIL_CACHE": str(work / "cache"), "CIL_DATA": str(work / "data")}
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **places}
    with (
        (work / "server.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment, cwd=work) as strace,
    ):
        running = Server(strace, work / "server.log")
        (running.traced,) = psutil.Process(strace.pid).children()
        try:
            yield running
        finally:
            running.traced.terminate()
        assert strace.wait(60) == 0 and "Traceback" not in running.log, running.log  # strace also awaits the worker


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def first_lesson(server, browser):
    """From no model: click the ball in the live picture, name it, and press Teach. Then take it back, and repeat it."""
    with visiting(browser, server.url) as page:
        expect(page.locator("#hint")).to_have_text("Click an object in the picture to teach it.")
        ids = page.evaluate("[...document.querySelectorAll('[id]')].map(({ id }) => id)")
        assert len(ids) == len(set(ids))  # the two pages share one document
        page.mouse.click(*on_screen(page, centre(MASKS["ball"]), SIZE))
        expect(page.get_by_label("Class of this mark")).to_be_focused()
        page.keyboard.type("ball")
        page.get_by_role("button", name="Teach", exact=True).click()
        expect(page.locator("#job-text")).to_contain_text("Learned “ball”")
        expect(page.locator("#counts")).to_have_text("1 ball")
        expect(page.locator("#results li")).to_have_count(1)
        press(page, "Take it back")
        expect(page.locator("#step")).to_have_text("–")
        expect(page.get_by_label("Class of this mark")).to_have_value("ball")
        expect(page.get_by_label("in this picture is marked")).to_be_checked()
        press(page, "Teach")
        keep(page)
        expect(page.locator("#review")).to_be_hidden()
        expect(page.locator("#filmstrip li")).to_have_count(0)


@pytest.fixture
def taught(server, first_lesson):
    """The server with its first class alone and a clear desk, to which it is brought back."""
    yield server
    wait_for(lambda: server.http.delete("/teach/frames").is_success)
    while len(ModelFolder(server.traced.cwd() + "/cil-model").load().manifest.steps) > 1:
        if finish(server, "undo")["state"] != "done":
            break
    wait_for(lambda: [entry["name"] for entry in server.http.get("/live.json").json()["legend"]] == ["ball"])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def keep(page):
    expect(page.get_by_text("The camera uses this now")).to_be_visible()
    press(page, "Keep it")


def add_photo(page, image):
    expect(page.locator("#teach")).to_be_visible()
    count = page.locator("#filmstrip li").count()
    page.set_input_files("#photos", {"name": "a.png", "mimeType": "image/png", "buffer": png(image)})
    expect(page.locator("#filmstrip li")).to_have_count(count + 1)


def state(server):
    return server.http.get("/teach").json()


def finish(server, path, **document):
    reply = server.http.post(f"/teach/{path}", json=document)
    assert reply.is_success, reply.text
    return wait_for(lambda: (job := state(server)["job"])["state"] != "running" and job)


def add(server, image, **masks):
    frame = server.http.post("/teach/frames", content=png(image)).json()["id"]
    marks = [{"class": name, "runs": mask_runs(mask)} for name, mask in masks.items()]
    assert server.http.put(f"/teach/frames/{frame}/marks", json={"marks": marks, "complete": [*masks]}).is_success
    return frame


def found(server, image, name):
    answer = server.http.post("/predict", content=png(image)).json()
    return np.asarray(Image.open(io.BytesIO(b64decode(answer["mask"])))) == answer["names"].index(name)


def saved_marks(server, page):
    """The first frame's marks as the server holds them, each with its mask."""
    headers = {"cil-teacher": page.evaluate("sessionStorage.teacher")}
    frame = server.http.get("/teach", headers=headers).json()["frames"][0]
    marks = server.http.get(f"/teach/frames/{frame['id']}/marks", headers=headers).json()["marks"]
    return [mark | {"mask": np.asarray(RunMask(mark["runs"], (frame["height"], frame["width"])))} for mark in marks]


def test_one_click_teaches_a_class_and_the_server_needs_no_torch(taught):
    image, masks = scene("ball", "cone", seed=1)
    assert iou(found(taught, image, "ball"), masks["ball"]) > 0.6
    assert state(taught)["frames"] == []
    assert not [region for region in taught.traced.memory_maps() if "libtorch" in region.path]


def test_marking_teaching_and_editing_on_the_page(taught, browser):
    def mask_becomes(condition):
        wait_for(lambda: (marks := saved_marks(taught, page)) and condition(marks[0]["mask"]))

    with visiting(browser, taught.url) as page:
        press(page, "Freeze the picture")
        expect(page.locator("#badge")).to_have_text("Frozen")
        page.get_by_label("Step back").fill("0")
        expect(page.locator("#moment-time")).to_contain_text("-")
        wait_for(lambda: page.wait_for_timeout(500) or page.locator("#filmstrip li").count() == 1)
        left, top, right, bottom = bounding_box(MASKS["cone"])
        drag(page, (left, top), (right, bottom), SIZE)
        page.get_by_label("Class of this mark").fill("<i>cone</i>")
        mask_becomes(lambda mask: iou(mask, MASKS["cone"]) > 0.8)

        press(page, "Add to it")
        page.mouse.click(*on_screen(page, centre(MASKS["ball"]), SIZE))
        mask_becomes(lambda mask: mask[MASKS["ball"]].mean() > 0.2)
        press(page, "Undo")
        press(page, "Brush")
        drag(page, (4, 116), (40, 116), SIZE)
        mask_becomes(lambda mask: mask[116, 4:40].all() and not mask[MASKS["ball"]].any())
        press(page, "Eraser")
        page.get_by_label("Brush size").fill("20")
        drag(page, (4, 116), (40, 116), SIZE)
        mask_becomes(lambda mask: not mask[116, 4:40].any())

        page.get_by_label("Class of this mark").fill("")
        wait_for(lambda: page.wait_for_timeout(100) or saved_marks(taught, page)[0]["class"] is None)
        page.reload()
        page.locator("#filmstrip .open").click()
        page.get_by_label("Class of this mark").fill("<i>cone</i>")
        with visiting(browser, taught.url) as other:
            expect(other.locator("#teach-state")).to_contain_text("Someone else is teaching")
        (worker,) = taught.traced.children()
        worker.suspend()  # or a step that was learned ahead would be over before Cancel is pressed
        press(page, "Teach")
        with page.expect_response("**/teach/cancel"):
            press(page, "Cancel")
        worker.resume()
        expect(page.locator("#job-text")).to_contain_text("your marks are kept")
        press(page, "Teach")
        expect(page.locator("#legend .name")).to_have_text(["ball", "<i>cone</i>"])
        expect(page.locator("#old-classes tbody tr")).to_contain_text(["ball"])
        expect(page.locator("#counts")).to_contain_text("1 <i>cone</i>")
        keep(page)

        page.get_by_role("button", name="Edit").last.click()
        page.get_by_label("Name of the class").fill("cone")
        press(page, "Rename")
        expect(page.locator("#legend .name")).to_have_text(["ball", "cone"])
        for _ in range(3):
            page.get_by_label("Sensitivity").press("ArrowRight")
            page.wait_for_timeout(350)  # so that the next press meets a change that is under way
        wait_for(lambda: taught.http.get("/live.json").json()["legend"][1]["sensitivity"] == 3)
        expect(page.locator("#notice")).to_be_hidden()
        expect(page.locator("#undo-step")).to_contain_text("cone")
        page.locator("#undo-step").click()
        expect(page.get_by_label("Sensitivity")).not_to_have_value("3")
        page.locator("#redo-step").click()
        expect(page.get_by_label("Sensitivity")).to_have_value("3")
        press(page, "Forget this class")
        expect(page.locator("#legend .name")).to_have_text(["ball"])
        expect(page.get_by_role("button", name="Nothing to undo")).to_be_disabled()
        press(page, "Start again")
        expect(page.locator("#legend .name")).to_have_count(0)
        page.locator("#undo-step").click()
        expect(page.locator("#legend .name")).to_have_text(["ball"])


def test_a_mark_takes_the_name_under_it_and_a_harmful_step_waits_for_the_teacher(taught, browser):
    with visiting(browser, taught.url) as page:
        add_photo(page, IMAGE)
        name, before = page.get_by_label("Class of this mark"), taught.status()["model_hash"]
        left, top, _, _ = bounding_box(MASKS["ball"])
        page.mouse.click(*on_screen(page, (left + 0.5, top + 0.5), SIZE))  # beside the ball, and inside its box
        expect(name).to_have_value("")
        press(page, "Undo")
        page.mouse.click(*on_screen(page, centre(MASKS["ball"]), SIZE))
        expect(name).to_have_value("ball")
        expect(name).to_be_focused()
        page.keyboard.type("orb 1")
        expect(name).to_have_value("orb 1")
        with page.expect_event("dialog"):
            page.evaluate("window.confirm = ((ask) => (text) => ask(text) && false)(window.confirm)")
            page.get_by_label("Remove this picture").click()

        press(page, "Teach")
        expect(page.locator("#job-text")).to_contain_text("Not taught yet")
        expect(page.locator("#findings")).to_contain_text("ball")
        press(page, "Change the marks")
        expect(name).to_have_value("orb 1")
        press(page, "Teach")
        assert taught.status()["model_hash"] == before
        press(page, "Teach anyway")
        expect(page.locator("#legend .name")).to_have_text(["ball", "orb 1"])


def test_good_parts_are_collected_and_a_flagged_place_is_answered_with_one_click(taught, browser, work):
    def show(image):
        write_atomically(work / "camera.png", png(image))

    def part(seed):
        noise = np.random.default_rng(seed).integers(-4, 5, IMAGE.shape)
        return np.clip(np.roll(IMAGE, seed % 3 - 1, axis=seed % 2) + noise, 0, 255).astype(np.uint8)

    odd = part(99)
    odd[96:120, 8:40] = np.where(np.indices((24, 32)).sum(0)[..., None] // 4 % 2, 255, (0, 0, 255))
    try:
        with visiting(browser, taught.url) as page:
            press(page, "Good parts")
            press(page, "Add this picture")
            expect(page.locator("#good-count")).to_contain_text("1 picture. At least 7 more")
            expect(page.get_by_role("button", name="These are good")).to_be_disabled()
            for seed in range(9):
                add_photo(page, part(seed))
            press(page, "These are good")
            expect(page.locator("#findings")).to_contain_text("ball")  # these parts show one, which would be erased
            press(page, "Teach anyway")
            keep(page)
            expect(page.locator("#good-known")).to_contain_text("10 pictures")

            show(odd)
            page.locator("#suggestions li", has_text="Unfamiliar").get_by_role(
                "button", name="It is fine"
            ).first.click()
            keep(page)
            expect(page.locator("#good-known")).to_contain_text("11 pictures")
            wait_for(lambda: taught.http.post("/predict", content=png(odd)).json()["verdict"] == "pass")

            show(IMAGE // 12)
            press(page, "This view is fine")
            expect(page.locator("#job-text")).to_contain_text("learned this view")
            expect(page.get_by_role("button", name="This view is fine")).to_be_hidden()
    finally:
        show(IMAGE)


def test_a_tablet_and_a_keyboard_can_mark_a_photo(taught, browser):
    with visiting(browser, taught.url, viewport={"width": 768, "height": 1024}, has_touch=True) as page:
        expect(page.locator("#teach")).to_be_visible()
        photos = [("notes.png", b"no image"), ("photo.png", png(IMAGE))]
        page.set_input_files("#photos", [{"name": n, "mimeType": "image/png", "buffer": data} for n, data in photos])
        expect(page.locator("#notice")).to_contain_text("notes.png: The photo cannot be read")
        fitted = page.locator("#view").bounding_box()["width"]
        x, y = on_screen(page, centre(MASKS["cone"]), SIZE)
        fingers = page.context.new_cdp_session(page)
        for kind, gap in [("touchStart", 20), ("touchMove", 30), ("touchMove", 40), ("touchEnd", 0)]:
            points = [{"x": x + side * gap, "y": y, "id": side + 1} for side in (-1, 1) if gap]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.touchscreen.tap(*on_screen(page, centre(MASKS["cone"]), SIZE))
        page.get_by_label("Class of this mark").fill("cone")
        assert page.locator("#view").bounding_box()["width"] == pytest.approx(2 * fitted, rel=0.05)
        assert iou(wait_for(lambda: saved_marks(taught, page))[0]["mask"], MASKS["cone"]) > 0.8

        for key in ["Enter", "Delete", "0", "4", " ", "Shift+ArrowRight", " "]:
            page.keyboard.press(key)
        page.get_by_label("Class of this mark").fill("ball")
        page.get_by_label("Whether the mark shows").select_option("not")
        (mark,) = wait_for(lambda: [mark for mark in saved_marks(taught, page) if mark["negative"]])
        left, top, right, bottom = bounding_box(mark["mask"])
        assert right - left > 1.5 * (bottom - top) and not mark["whole"]

        page.get_by_label("Class of this mark").fill("")
        page.set_input_files("#photos", [{"name": "next.png", "mimeType": "image/png", "buffer": png(IMAGE[::-1])}])
        expect(page.get_by_label("Class of this mark")).to_have_count(0)
        page.get_by_label("This picture has no").first.check()
        page.get_by_role("button", name="Teach", exact=True).tap()
        expect(page.get_by_label("Class of this mark")).to_be_focused()
        expect(page.locator("#notice")).to_contain_text("has no name")
        page.get_by_role("button", name="Discard all").tap()
        expect(page.locator("#filmstrip li")).to_have_count(0)


def test_not_this_takes_a_false_alarm_away(taught):
    image, masks = scene("nut", seed=2)
    image = np.where(masks["nut"][..., None], image[..., [0, 1, 1]], image)  # as red as a ball
    assert found(taught, image, "ball")[masks["nut"]].mean() > 0.5
    frame = add(taught, image, nut=masks["nut"])
    wait_for(lambda: not state(taught)["preparing"])  # what was learned ahead of these marks must not count
    marks = [{"class": "ball", "runs": mask_runs(masks["nut"]), "negative": True}]
    taught.http.put(f"/teach/frames/{frame}/marks", json={"marks": marks})
    job = finish(taught, "step")
    assert job["state"] == "done" and not job["report"]["added"], job
    wait_for(lambda: taught.status()["model_hash"] == job["report"]["model_hash"])
    assert found(taught, image, "ball")[masks["nut"]].mean() < 0.1
    assert found(taught, IMAGE, "ball")[MASKS["ball"]].mean() > 0.5


def test_refusals_are_clear_and_keep_the_marks(taught, work):
    http = taught.http
    assert "Nothing is marked" in http.post("/teach/step").json()["error"]
    frame = add(taught, IMAGE, cone=MASKS["cone"])
    refused = {
        "Someone else": (409, http.post("/teach/step", headers={"cil-teacher": "another"})),
        "other sites": (403, http.delete("/teach/frames", headers={"origin": "https://site.example"})),
        "no longer here": (404, http.get("/teach/frames/0/image")),
        "not held": (404, http.post("/teach/frames?moment=-1")),
        "outside the frame": (400, http.post(f"/teach/frames/{frame}/outline", json={"clicks": [[999, 0, True]]})),
        "starts with a box": (400, http.post(f"/teach/frames/{frame}/outline")),
        "is for segmentation": (400, http.put(f"/teach/frames/{frame}/marks", json={"class": "good"})),
        "fewer marks": (413, http.put(f"/teach/frames/{frame}/marks", content=b" " * (2**20 + 1))),
        "<= 5": (400, http.post("/teach/sensitivity", json={"class": "ball", "value": 6})),
    }
    for words, (status, reply) in refused.items():
        assert (reply.status_code, words in reply.json()["error"]) == (status, True), reply.text
    assert http.get("/teach/moments/0", headers={"origin": "https://site.example"}).status_code == 403
    with ModelFolder(work / "cil-model").writing():  # as `cil learn` in a terminal does
        assert "Another cil process is changing" in finish(taught, "step")["error"]
    assert len(http.get(f"/teach/frames/{frame}/marks").json()["marks"]) == 1


def test_reading_claims_no_desk(taught):
    for path in ("/teach/moments/0", "/teach/frames/0/image", "/teach/frames/0/marks", "/teach/suggestions", "/teach"):
        taught.http.get(path, headers={"cil-teacher": "reader"})
    assert state(taught)["yours"]


def test_the_learner_may_die_and_no_image_ever_reaches_a_file(taught, work):
    traces, model = write_noise(work / "noise", "classification"), work / "cil-model"
    noise = np.asarray(Image.open(work / "noise/a/holiday0.png"))
    add(taught, noise, noise=np.tri(len(noise), dtype=bool))
    (worker,) = taught.traced.children()
    worker.suspend()
    taught.http.post("/teach/step")
    worker.kill()
    assert "ran out of memory" in wait_for(lambda: state(taught)["job"]["error"])
    assert found(taught, IMAGE, "ball").any() and len(state(taught)["frames"]) == 1
    assert finish(taught, "step")["report"]["added"] == ["noise"]

    written = written_files(work / "trace")
    kept = {model / name: data for name, data in folder_bytes(model).items() if data}
    outside = {path for path in written if not path.is_relative_to(model)}
    (engine,) = (path for path in outside if path.parent == work / "cache/engines")  # the backbone, rewritten
    totals = {path for path in outside if path.is_relative_to(work / "data/records")}
    others = {path for path in outside - totals if not path.match("/proc/*/oom_score_adj")}
    assert others == {work / "server.log", engine}
    # Undo and forget delete objects, which were parts of the model until then.
    assert written >= kept.keys() and all(OBJECT_NAME.fullmatch(path.name) for path in written - outside - kept.keys())
    assert not [path for path in (*kept, *others, *filter(Path.exists, totals)) if holds_any(path.read_bytes(), traces)]


def test_a_classifier_is_taught_by_naming_photos_behind_a_token_and_a_restart_is_told(browser, tmp_path):
    def photo(name, seed):
        return scene(name, size_wh=(64, 64), seed=seed)[0]

    @contextmanager
    def serving(port):
        command = cil_command("serve", "--teach", "--port", port, "--size", 56, "--model", tmp_path / "model")
        with subprocess.Popen([*command, "--token", "secret"], stdout=subprocess.PIPE, text=True) as process:
            try:
                yield Server(process, None)
            finally:
                process.terminate()

    with ExitStack() as visit:
        with serving(0) as server:
            assert server.http.post("/teach/frames", content=png(IMAGE)).status_code == 401
            server.http.auth = ("", "secret")
            login = {"username": "me", "password": "secret"}
            page = visit.enter_context(visiting(browser, server.url, http_credentials=login))
            press(page, "Whole pictures")
            for name, seed in product(["ball", "cone"], [0, 2, 3]):
                add_photo(page, photo(name, seed))
                expect(page.locator("#filmstrip .open").last).to_have_attribute("aria-current", "true")
                expect(page.locator("#filmstrip .open").last).to_have_text("No name")
                with page.expect_response(
                    lambda reply: reply.url.endswith("/marks") and "null" not in reply.request.post_data
                ):
                    page.get_by_label("What does this picture show?").fill(name)
            page.reload()
            expect(page.locator("#filmstrip .open")).to_have_text(["ball"] * 3 + ["cone"] * 3)
            press(page, "Teach")
            expect(page.locator("#results li")).to_have_text(["ball"] * 3 + ["cone"] * 3)
            keep(page)
            expect(page.locator("#legend .name")).to_have_text(["ball", "cone"])
            for name in ("ball", "cone"):
                assert server.http.post("/predict", content=png(photo(name, 1))).json()["classes"][0]["class"] == name
            add_photo(page, photo("ball", 5))
        with serving(server.port):
            expect(page.locator("#teach-warning")).to_contain_text("started again")
            press(page, "Start again")  # this server's first job, as the last one was the other's
            expect(page.locator("#job-text")).to_be_visible()


def test_the_guides_other_commands(taught, work):
    write_segmentation(work / "checks", ["ball"], 2, size_wh=SIZE, seed=5)
    for command in guide_commands()[1:]:
        result = run_cil(*command, cwd=work, torch=False)
        assert result.returncode == 0, result.stderr
