import io
from base64 import b64decode

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from runtime.server.harness import flag, flag_labels, png, serving
from support import with_confidence

from cil.runtime.answers.prediction import Prediction
from cil.runtime.answers.predictor import Predictor
from cil.runtime.sinks.findings import found_classes


def opened(data):
    return np.asarray(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(
    "upload",
    [
        {"content": png(flag())},
        {"files": {"image": ("a.png", png(flag()))}, "data": {"note": "x"}},
        {"files": {"image": ("a.png", png(flag()))}, "data": {"filename": "a.png"}},
    ],
)
def test_predict_takes_a_body_or_a_form(server, upload):
    answer = server.http.post("/predict", **upload).json()
    assert (opened(b64decode(answer["mask"])) == flag_labels()).all()
    assert answer["names"] == ["background", "red", 'gr"ün', "blue"]
    red = {"class": "red", "value": 1, "area": 16 * 48, "centroid": [23.5, 23.5], "box": [16, 0, 16, 48]}
    assert answer["classes"][0] == red


def test_predict_returns_a_mask_or_an_overlay(server):
    mask, overlay = (server.http.post(f"/predict?format={f}", content=png(flag(256, 90))) for f in ("mask", "overlay"))
    assert (opened(mask.content) == flag_labels(256, 90)).all()
    assert (overlay.headers["content-type"], opened(overlay.content).shape) == ("image/jpeg", (90, 256, 3))


@pytest.mark.parametrize(
    ("upload", "status", "cause"),
    [
        ({"content": b""}, 400, "holds no image"),
        ({"content": b"text"}, 400, "not a JPEG"),
        ({"content": png(flag())[:80]}, 400, "cannot be read"),
        ({"files": {"a": ("a", b"1"), "b": ("b", b"2")}}, 400, "2 files"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "0 files"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data; boundary=b"}}, 400, "form cannot be read"),
        ({"files": {"a": ("a", b"1")}, "data": {"b": ["c"] * 16}}, 400, "more than 16 fields"),
        ({"content": png(flag()), "params": {"format": "gif"}}, 400, "json, mask, overlay"),
        ({"content": b"P6 6000 6000 255 "}, 413, "25,000,000 pixels"),
        ({"content": b"P6 60000 60000 255 "}, 413, "pixels"),
    ],
)
def test_a_bad_upload_is_told_its_cause(server, upload, status, cause):
    reply = server.http.post("/predict", **upload)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *((path, 200) for path in ("/", "/live.js", "/live.json", "/status", "/metrics", "/v2", "/v2/health/ready")),
        ("/events", 404),
        ("/nothing", 404),
        ("/predict", 405),
    ],
)
def test_every_reply_names_the_model(server, path, status):
    reply = server.http.get(path)
    assert (reply.status_code, reply.headers["cil-model-hash"]) == (status, server.hash)


def test_prometheus_reads_the_metrics(server):
    def scrape():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    before = scrape()
    server.http.post("/predict", content=png(flag()))
    server.http.post("/predict", content=b"text")
    after = scrape()
    assert after["cil_model_info", server.hash, "cpu"] == 1
    for key in [("cil_request_seconds_count",), ("cil_request_seconds_bucket", "+Inf"), ("cil_replies_total", "400")]:
        assert after[key] == before.get(key, 0) + 1


def test_confidence_comes_only_when_asked_for(model, server):
    assert "gives no confidence" in server.http.post("/predict?format=confidence", content=png(flag())).json()["error"]
    expected = Predictor(with_confidence(model)).predict(flag(8, 2)).confidence
    request = {"inputs": [{"name": "image", "datatype": "UINT8", "shape": [1, 2, 8, 3], "data": flag(8, 2).tolist()}]}
    with serving(model) as confident:
        grey = opened(confident.http.post("/predict?format=confidence", content=png(flag(8, 2))).content)
        offered = confident.http.get("/v2/models/cil").json()["outputs"]
        (usual,), (asked,) = (
            confident.http.post("/v2/models/cil/infer", json=request | extra).json()["outputs"]
            for extra in ({}, {"outputs": [{"name": "confidence"}]})
        )
    assert [output["name"] for output in (*offered, usual)] == ["labels", "confidence", "labels"]
    assert asked["data"] == pytest.approx(expected.ravel()) and grey / 255 == pytest.approx(expected, abs=0.002)


def test_roi_and_tile_apply_to_requests(model):
    with serving(model, "--roi", "0,10,96,20", "--tile", "64x48") as server:
        labels = opened(server.http.post("/predict?format=mask", content=png(flag(256, 48))).content)
        refused = server.http.post("/predict", content=png(flag()))
    assert labels[10:30, 64:96].all() and labels.sum() == 20 * 32
    assert refused.status_code == 400 and "outside a frame of 64x48" in refused.json()["error"]


@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 3)))
def test_area_centroid_and_box_are_those_of_the_pixels(labels):
    found = found_classes(Prediction(labels, tuple("abcd"), None, ""))
    assert {item["value"] for item in found} == set(labels.ravel()) - {0}
    for item in found:
        rows, columns = np.nonzero(labels == item["value"])
        assert item["area"] == len(rows)
        assert item["centroid"] == pytest.approx([columns.mean(), rows.mean()], abs=0.051)
        assert item["box"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
