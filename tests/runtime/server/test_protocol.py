import gzip
import json
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from runtime.server.harness import flag, flag_labels, png, serving
from support import BLUE, RED, toy_step

INFER = "/v2/models/cil/infer"


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(server.address)) as connected:
        yield connected


def tensor(images, binary=True):
    return [triton.InferInput("image", list(images.shape), "UINT8").set_data_from_numpy(images, binary)]


def request(**changes):
    return {"inputs": [{"name": "image", "datatype": "UINT8", "shape": [1, 1, 1, 3], "data": [255, 0, 0], **changes}]}


def test_health_and_metadata(client, server):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("cil") and client.is_model_ready("cil", "1")
    assert not client.is_model_ready("other") and not client.is_model_ready("cil", "2")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = client.get_model_metadata("cil")
    assert metadata["inputs"] == [{"name": "image", "datatype": "UINT8", "shape": [-1, -1, -1, 3]}]
    assert metadata["outputs"] == [{"name": "labels", "datatype": "INT32", "shape": [-1, -1, -1]}]
    assert metadata["parameters"]["model_hash"] == server.hash


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False, None])
def test_a_batch_of_any_size_comes_back_as_labels(client, server, binary_in, binary_out):
    outputs = None if binary_out is None else [triton.InferRequestedOutput("labels", binary_out)]
    images = np.stack([flag(128, 30), flag(128, 30)[:, ::-1]])
    result = client.infer("cil", tensor(images, binary_in), outputs=outputs, request_id="mine")
    labels, response = result.as_numpy("labels"), result.get_response()
    assert labels.dtype == np.int32
    assert labels.tolist() == [flag_labels(128, 30).tolist(), flag_labels(128, 30)[:, ::-1].tolist()]
    assert ("data" in response["outputs"][0]) == (binary_out is False)
    assert (response["id"], response["parameters"]["model_hash"]) == ("mine", server.hash)
    assert json.loads(response["parameters"]["names"]) == ["background", "red", 'gr"ün', "blue"]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests(client, algorithm):
    result = client.infer("cil", tensor(flag()[None]), request_compression_algorithm=algorithm)
    assert (result.as_numpy("labels") == flag_labels()).all()


def test_nested_data(server):
    reply = server.http.post(INFER, json=request(data=[[[[0, 0, 255]]]]))
    assert reply.json()["outputs"] == [{"name": "labels", "datatype": "INT32", "shape": [1, 1, 1], "data": [3]}]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (request(name="pixels"), 400, "'pixels'"),
        (request(datatype="FP32"), 400, "FP32"),
        (request(shape=[1, 1, 3]), 400, "shape"),
        (request(shape=[1, 3, 2, 2]), 400, "[N, H, W, 3]"),
        (request(shape=[1, -1, -1, 3]), 400, "[N, H, W, 3]"),
        (request(shape=[0, 1, 1, 3], data=[]), 400, "[N, H, W, 3]"),
        (request(data=[1, 2]), 400, "data has 2"),
        (request(data=[1, 2, 256]), 400, "0 to 255"),
        (request(data=[1, 2, 0.5]), 400, "0 to 255"),
        (request(data="a,b,c"), 400, "0 to 255"),
        (request(parameters={"binary_data_size": 3}), 400, "0 follow"),
        (request() | {"outputs": [{"name": "score"}]}, 400, "Ask for: labels"),
        (request() | {"outputs": [{"name": "labels", "parameters": {"classification": 3}}]}, 400, "extension"),
        ({"inputs": []}, 400, "one input"),
        ([], 400, "not valid"),
        (request(shape=[1, 6000, 6000, 3]), 413, "25,000,000 pixels"),
        (request(shape=[1, 1, 20_000, 3]), 413, "16,384 a side"),
        (request(shape=[65, 1, 1, 3]), 413, "limit is 64"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, body, status, cause):
    reply = server.http.post(INFER, json=body)
    assert (reply.status_code, reply.json()["model_hash"]) == (status, server.hash)
    assert cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b"", {}, 400),
        (b'{"id": "\xff"}', {}, 400),
        (b'{"x":' + b"[" * 100_000, {}, 400),
        (b"{}", {"Inference-Header-Content-Length": "3"}, 400),
        (b"{}", {"Inference-Header-Content-Length": "-1"}, 400),
        (b"{}", {"Inference-Header-Content-Length": "9" * 5000}, 400),
        (b"{}", {"Content-Encoding": "br"}, 400),
        (gzip.compress(bytes(2**26 + 1), 1), {"Content-Encoding": "gzip"}, 413),
    ],
    ids=range(8),
)
def test_a_body_that_is_not_the_protocol(server, content, headers, status):
    assert server.http.post(INFER, content=content, headers=headers).status_code == status


def test_a_classifier_gives_a_label_and_a_score_for_each_image(tmp_path):
    toy_step(tmp_path / "model", {"red": RED, "blue": BLUE}, task="classification")
    images = np.full((2, 5, 7, 3), np.array([BLUE, RED])[:, None, None], np.uint8)
    with serving(tmp_path / "model") as server, closing(triton.InferenceServerClient(server.address)) as client:
        result = client.infer("cil", tensor(images))
        (found,) = server.http.post("/predict", content=png(images[0])).json()["classes"]
        assert server.http.post("/predict?format=mask", content=png(images[0])).status_code == 400
    assert result.as_numpy("labels").tolist() == [2, 1]
    assert found == {"class": "blue", "value": 2, "score": pytest.approx(result.as_numpy("score")[0], abs=1e-4)}
