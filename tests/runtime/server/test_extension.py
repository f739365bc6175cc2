"""What a tool can build on the server: routes of its own, raw frames, and a start without a model."""

import subprocess
import sys

from runtime.server.harness import Server, flag, png, until
from support import RED, toy_step

_TOOL = """
import sys
from contextlib import contextmanager
from pathlib import Path
from starlette.routing import Route
from cil.runtime.cameras.site import plan_site
from cil.runtime.model.folder import ModelFolder
from cil.runtime.answers.region import Region
from cil.runtime.server.replies import json_reply
from cil.runtime.server.run import serve

@contextmanager
def extension(service):
    widths = []
    service.cameras["camera"].frames.subscribe(lambda frame: widths.append(frame.pixels.shape[1]))
    service.status_extras.append(lambda: {"widths": widths[:1]})

    async def length(request):
        return json_reply(service.watcher.current, len(await service.body(request)))

    yield [Route("/length", length, methods=["PUT"])]
    print("left")

serve(
    ModelFolder(sys.argv[1]), plan_site(Path(sys.argv[1]), sys.argv[2]),
    host="127.0.0.1", port=0, token=None, engine="cpu", region=Region(),
    on_ready=lambda url, step: print(url, flush=True), extension=extension, needs_model=False,
)
"""


def test_a_server_starts_without_a_model_and_takes_up_the_first_step(tmp_path):
    model, image, log = tmp_path / "model", tmp_path / "flag.png", tmp_path / "log"
    image.write_bytes(png(flag()))
    command = [sys.executable, "-c", _TOOL, model, image]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            server = Server(process, log)
            assert until(lambda: server.http.get("/live.json").json()["picture"])["classes"] == []
            until(lambda: server.status()["widths"] == [64])
            assert (server.status()["model_hash"], server.status()["problems"], model.exists()) == (None, [], False)
            assert server.metric("cil_step") == 0
            assert [server.http.get(f"/v2/health/{probe}").status_code for probe in ("live", "ready")] == [200, 503]
            assert "no model yet" in server.http.post("/predict", content=png(flag())).json()["error"]
            assert server.http.put("/length", content=b"abc").json() == 3
            assert server.http.put("/length", headers={"origin": "https://site.example"}).status_code == 403

            step = toy_step(model, {"red": RED})
            event = next(event for event in server.events() if event["model_hash"] == step.hash)
            assert event["classes"][0]["class"] == "red"
            assert server.http.get("/v2/health/ready").status_code == 200
        finally:
            process.terminate()
        assert (process.stdout.read(), process.wait(60)) == ("left\n", 0)
