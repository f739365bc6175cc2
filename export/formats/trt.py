"""A step as TensorRT engines."""

import json
from pathlib import Path

from cil.export.destination import write_folder
from cil.runtime.engines.backend import Part, Precision
from cil.runtime.engines.engine import Engine
from cil.runtime.engines.gpu import find_gpu
from cil.runtime.engines.resize import resize_graph
from cil.runtime.engines.trt import TrtBackend
from cil.runtime.model.folder import Snapshot, sha256


def write_engines(snapshot: Snapshot, out: Path, precision: Precision) -> bool:
    """Returns whether the engines were run and checked, which takes a GPU."""
    backend, manifest = TrtBackend(precision), snapshot.manifest
    if verified := find_gpu() is not None:
        Engine(backend, snapshot)
    graphs: dict[Part, bytes] = {
        "resize": resize_graph(manifest.settings.size),
        "backbone": snapshot.read("backbone"),
        "head": snapshot.read("head"),
    }
    files = {f"{part}.engine": backend.plan(graph, part) for part, graph in graphs.items()}
    description = {
        **backend.target,
        "precision": precision,
        "verified": verified,
        "model_hash": snapshot.hash,
        "task": manifest.settings.task,
        "size": manifest.settings.size,
        "names": manifest.names,
        "tile": manifest.settings.tile,
        "value_range": manifest.settings.value_range,
        "sha256": {name: sha256(data) for name, data in files.items()},
    }
    write_folder(out, files | {"engines.json": (json.dumps(description, indent=2) + "\n").encode()})
    return verified
