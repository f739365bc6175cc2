import io
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image
from runtime.server.harness import flag, png, serving, until, write_clip
from support import BLUE, GREEN, folder_bytes, toy_step

from cil.export.graphs.graph import Graph
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.history import rename, undo
from cil.runtime.model.store import Store

IMAGE = png(flag())


def test_steps_are_taken_up_with_no_failed_request_and_no_gap(model, tmp_path):
    folder, stop = ModelFolder(model), threading.Event()
    changes = [
        lambda: toy_step(model, {"green": GREEN}),
        lambda: toy_step(model, {"blue": BLUE}),
        lambda: rename(folder, "red", "rust"),
        lambda: undo(folder),
    ]
    first = folder.load()
    names, answers, events = {first.hash: first.manifest.names}, [], []
    with serving(model, "--source", write_clip(tmp_path / "clip.mp4")) as server, ThreadPoolExecutor() as pool:

        def ask():
            while not stop.wait(0.01):
                reply = server.http.post("/predict", content=IMAGE).raise_for_status()
                assert reply.headers["cil-model-hash"] == reply.json()["model_hash"]
                answers.append(reply.json())

        def listen():
            for event in server.events():
                events.append(event)
                if stop.is_set():
                    return

        clients = [pool.submit(job) for job in (ask, ask, ask, listen)]
        try:
            for change in (folder.load, *changes):
                step = change()
                names[step.hash] = step.manifest.names
                until(lambda step=step: all(seen and seen[-1]["model_hash"] == step.hash for seen in (answers, events)))
        finally:
            stop.set()
        for client in clients:
            client.result()
        assert (server.metric("cil_swaps_total"), server.metric("cil_refused_steps_total")) == (4, 0)
    for answer in answers:
        mask = np.asarray(Image.open(io.BytesIO(b64decode(answer["mask"]))))
        assert tuple(answer["names"]) == names[answer["model_hash"]]
        assert mask.max() == len(answer["names"]) - 1  # the flag shows every class that the step knows
    for event in events:
        assert {item["class"] for item in event["classes"]} == set(names[event["model_hash"]][1:])
    assert set(np.diff([event["frame"] for event in events])) == {1}


def head_that(fault):
    graph = Graph("head")
    scores = graph.input("features", np.float32, ["N", 3, 48, 60 if fault == "cannot run" else 64])
    graph.output("labels", graph.best_value(scores, [7, 8, 9]), np.int32, ["N", 48, 64])
    return b"not a graph" if fault == "cannot load" else graph.serialize()


def test_a_damaged_step_is_refused_until_it_is_mended(model, tmp_path):
    folder = ModelFolder(model)
    old = folder.load()
    toy_step(tmp_path / "other", {"red": (255, 0, 0)})
    new = toy_step(tmp_path / "other", {"green": GREEN})
    head = folder.objects_path / new.manifest.objects["head"]

    def commit(fault):
        folder.store_path.write_bytes(old.data)
        with folder.writing() as writer:
            writer.commit(Store(old.manifest, old.tensors), {"head": head_that(fault)})

    damages = {
        "cannot load the model's head": lambda: commit("cannot load"),
        "does not run": lambda: commit("cannot run"),
        "label that has no name": lambda: commit("unnamed labels"),
        "prototypes.safetensors is missing": folder.store_path.unlink,
        "prototypes.safetensors is damaged": lambda: folder.store_path.write_bytes(new.data[:-1] + b"?"),
        f"{head.name} is missing": lambda: folder.store_path.write_bytes(new.data),
        f"{head.name} is damaged": lambda: head.write_bytes(new.read("head")[:-9]),
    }
    with serving(model) as server:
        for cause, damage in damages.items():
            damage()
            until(lambda cause=cause: cause in "".join(server.status()["problems"]))
            assert server.http.post("/predict", content=IMAGE).json()["model_hash"] == old.hash
            until(lambda cause=cause: cause in server.log)
        head.write_bytes(new.read("head"))  # as the end of a slow copy would
        until(lambda: (status := server.status())["model_hash"] == new.hash and not status["problems"])


def test_serving_writes_no_file(model, tmp_path, monkeypatch):
    for inherited in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME"):
        monkeypatch.delenv(inherited, raising=False)
    clip, home = write_clip(tmp_path / "clip.mp4"), tmp_path / "home"
    home.mkdir()
    before, stamp = folder_bytes(tmp_path), home.stat().st_mtime_ns
    with serving(model, "--source", clip, env=dict.fromkeys(("TMPDIR", "HOME", "CIL_CACHE"), str(home))) as server:
        server.http.post(
            "/predict", files={"image": ("a.ppm", b"P6 999 999 255 " + bytes(3 * 999**2))}
        ).raise_for_status()
        until(lambda: server.http.get("/live.json").json()["picture"])
    (tmp_path / "server.log").unlink()
    assert (folder_bytes(tmp_path), home.stat().st_mtime_ns) == (before, stamp)
