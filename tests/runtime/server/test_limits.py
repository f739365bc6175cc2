import socket
import urllib.error
import urllib.request
from contextlib import ExitStack
from http.client import HTTPResponse
from pathlib import Path

import pytest
from runtime.server.harness import flag, png, serving, until, write_clip
from support import run_cil

from cil.runtime.errors import CilError
from cil.runtime.server import limits
from cil.runtime.server.access import read_token

IMAGE = png(flag())


def connect(server, data=b""):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(data)
    return connection


def upload_headers(length):
    return b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length


def reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply


def test_a_body_too_large_is_refused_before_it_is_sent(server):
    with connect(server, upload_headers(limits.MAX_BODY_BYTES + 1)) as connection:
        assert reply_on(connection).status == 413


def test_a_client_that_sends_it_all_the_same_still_reads_the_refusal(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener.open(f"{server.url}/predict", bytes(limits.MAX_BODY_BYTES + 1))
    assert server.http.post("/predict", content=iter([bytes(2**20)] * 65)).status_code == 413


def test_a_full_queue_answers_503_and_recovers(server):
    with ExitStack() as stack:
        waiting = [stack.enter_context(connect(server, upload_headers(len(IMAGE)))) for _ in range(limits.MAX_QUEUE)]
        until(lambda: server.metric("cil_queue") == limits.MAX_QUEUE)
        refused = server.http.post("/predict", content=IMAGE)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert server.http.get("/v2/health/ready").status_code == 200
        waiting[0].sendall(IMAGE)
        assert reply_on(waiting[0]).status == 200
    until(lambda: server.metric("cil_queue") == 0)


def test_too_many_connections_get_503(server):
    with ExitStack() as stack:
        for _ in range(limits.MAX_CONNECTIONS):
            stack.enter_context(connect(server))
        reply = reply_on(stack.enter_context(connect(server, b"GET /status HTTP/1.1\r\nHost: localhost\r\n\r\n")))
        assert (reply.status, reply.headers["cil-model-hash"]) == (503, server.hash)
    until(lambda: server.http.get("/status").status_code == 200)


def test_a_crowd_cannot_keep_out_health_metrics_or_inference(model):
    def ask(connection, request_line, body=b""):
        headers = b"Host: localhost\r\nAuthorization: Bearer secret\r\nContent-Length: %d" % len(body)
        connection.sendall(b"%b HTTP/1.1\r\n%b\r\n\r\n%b" % (request_line, headers, body))
        with HTTPResponse(connection) as reply:
            reply.begin()
            reply.read()
            return reply.status

    few = {"MAX_CONNECTIONS": 3, "SPARE_CONNECTIONS": 3}
    with serving(model, "--token", "secret", limits=few) as server, ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(connect(server))
        client = stack.enter_context(connect(server))
        assert (ask(client, b"GET /metrics"), ask(client, b"GET /status")) == (200, 503)
        strangers = [stack.enter_context(connect(server)) for _ in range(12)]
        for request in ([b"GET /v2/health/live"], [b"GET /metrics"], [b"POST /predict", IMAGE]):
            with connect(server) as newcomer:
                assert (ask(newcomer, *request), ask(client, *request)) == (200, 200)
        assert strangers[0].recv(1) == b""


def test_stalled_clients_and_surplus_listeners_lose_their_place(model, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    with serving(model, "--source", clip, limits={"PATIENCE_SECONDS": 1, "MAX_STREAMS": 1}) as server:
        events = server.events()
        next(events)
        assert server.http.get("/events").status_code == 503
        with connect(server, b"GET /sta") as headers, connect(server, upload_headers(9)) as body:
            assert headers.recv(1) == b""
            assert reply_on(body).status == 408
        newest = server.status()["source"]["frames"]
        assert any(event["frame"] > newest for event in events), "a stream outlasts the patience"
        events.close()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "camera.example"])
def test_any_address_but_localhost_needs_a_token(host):
    with pytest.raises(CilError, match="needs a token"):
        read_token(" ", host)
    assert read_token("secret\n", host) == "secret"


def test_the_token_guards_all_but_health(model):
    with serving(model, env={"CIL_TOKEN": "open-sesame"}) as server:
        for path in ("/", "/live.json", "/status", "/events", "/metrics", "/v2/models/cil", "/nothing"):
            assert server.http.get(path).status_code == 401
        assert server.http.get("/v2/health/ready").status_code == 200
        for value, status in {b"Bearer open-sesame": 200, b"Bearer open": 401, b"Basic \xff": 401}.items():
            assert server.http.post("/predict", content=IMAGE, headers={"authorization": value}).status_code == status
        assert server.http.get("/", auth=("anyone", "open-sesame"), headers={"host": "jetson"}).status_code == 200
    assert "sesame" not in server.log + server.greeting


def test_other_sites_cannot_use_the_browser_as_a_way_in(server):
    assert server.url.startswith("http://127.0.0.1:")
    for host, status in {"localhost:9000": 200, "[::1]:80": 200, "site.example": 403, "localhost.example": 403}.items():
        assert server.http.get("/live.json", headers={"host": host}).status_code == status
    for origin, status in {server.url: 200, "https://site.example": 403, "null": 403}.items():
        assert server.http.post("/predict", content=IMAGE, headers={"origin": origin}).status_code == status


def test_a_port_in_use_is_one_message(server, model):
    result = run_cil("serve", "--model", model, "--port", server.port, torch=False)
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: Cannot listen on 127.0.0.1 port {server.port}: Address already in use.")


def test_sigterm_ends_streams_and_finishes_the_request_in_hand(model, tmp_path):
    with serving(model, "--source", write_clip(tmp_path / "clip.mp4")) as server:
        events = server.events()
        next(events)
        with connect(server, upload_headers(len(IMAGE))) as connection:
            until(lambda: server.metric("cil_queue") == 1)
            server.process.terminate()
            list(events)  # raises if the stream is cut and not ended
            connection.sendall(IMAGE)
            assert reply_on(connection).status == 200
        server.process.wait(60)


def test_the_manual_states_the_limits():
    page = (Path(__file__).parents[3] / "docs" / "serve.md").read_text()
    stated = {
        "Body": f"{limits.MAX_BODY_BYTES // 2**20} MiB",
        "Pixels": f"{limits.MAX_PIXELS:,}, and {limits.MAX_SIDE:,} a side",
        "Images in a batch": limits.MAX_BATCH,
        "Queue": limits.MAX_QUEUE,
        "Event streams": limits.MAX_STREAMS,
        "Connections": limits.MAX_CONNECTIONS,
    }
    for name, limit in stated.items():
        assert f"| {name} | {limit} " in page
