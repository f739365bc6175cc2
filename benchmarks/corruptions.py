"""Seeded corruptions of a model's store and of its packs. Each must be refused with a message.

Usage: python benchmarks/corruptions.py MODEL [--count 1000] [--seed 0]
"""

import argparse
import json
import random
import resource
import shutil
import signal
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

import psutil
from forked import must_run, run_forked
from PIL import Image

from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.pack import HEADER
from cil.runtime.model.store import header_bytes

SPARE_MEMORY = 256 * 2**20
MOST_SECONDS = 30
KINDS = ("flip", "overwrite", "zero", "insert", "delete", "repeat", "truncate", "append", "digit", "length")


def corrupt(data: bytes, kind: str, header: int, lengths: range, rng: random.Random) -> bytes:
    """Half of the damage falls in the first `header` bytes. `lengths` holds the offsets of 64-bit length fields."""
    at, span = rng.randrange(rng.choice([header, len(data)])), rng.choice([1, 4, 64, 512, 4096])
    digit = rng.choice([index for index in range(header) if data[index : index + 1].isdigit()])
    start, removed, added = {
        "flip": (at, 1, bytes([data[at] ^ 1 << rng.randrange(8)])),
        "overwrite": (at, span, rng.randbytes(span)),
        "zero": (at, span, bytes(span)),
        "insert": (at, 0, rng.randbytes(span)),
        "delete": (at, span, b""),
        "repeat": (at, 0, data[at : at + span]),
        "truncate": (at, len(data), b""),
        "append": (len(data), 0, rng.randbytes(span)),
        "digit": (digit, 1, str(rng.randrange(10)).encode()),  # the JSON stays well formed
        "length": (rng.choice(lengths), 8, rng.getrandbits(rng.randint(1, 64)).to_bytes(8, "little")),
    }[kind]
    damaged = data[:start] + added + data[start + removed :]
    return damaged if damaged != data else corrupt(data, kind, header, lengths, rng)


def confine() -> None:
    cap = psutil.Process().memory_info().vms + SPARE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    signal.alarm(MOST_SECONDS)


def outcome(damaged: Path, status: int, *command: object) -> str:
    result = run_forked(*command, prepare=confine)
    if result.status == -signal.SIGALRM:
        return "hung"
    if result.status == 0:
        return "accepted"
    return "refused" if result.status == status and f"{damaged} is damaged" in result.output else "crashed"


def measure(source: Path, work: Path, count: int, seed: int) -> dict[str, Counter[str]]:
    model, pack, image = ModelFolder(shutil.copytree(source, work / "model")), work / "step.cilpack", work / "a.png"
    store, header = model.load().data, header_bytes(model.load().data)
    Image.new("RGB", (8, 8)).save(image)
    packs = {}
    for name, flags in {"whole pack": (), "pack without backbone": ("--no-backbone",)}.items():
        must_run("pack", "--model", model.path, "--out", pack, *flags)
        must_run("install", pack, "--model", model.path, prepare=confine)  # so the cap alone refuses nothing
        packs[name] = pack.read_bytes()
    must_run("audit", "--model", model.path, prepare=confine)
    rng, tally = random.Random(seed), {name: Counter[str]() for name in ("store", *packs)}
    for number in range(count):
        kind = KINDS[number // 2 % len(KINDS)]
        if number % 2:
            name, path = "whole pack" if rng.random() < 0.1 else "pack without backbone", pack
            path.write_bytes(corrupt(packs[name], kind, HEADER.size + header, range(8, HEADER.size + 1, 8), rng))
            results = {
                outcome(path, 2, "install", path, "--force", "--model", model.path),
                outcome(path, 1, "audit", path),
            }
            if model.store_path.read_bytes() != store:
                results.add("accepted")
        else:
            name, path = "store", model.store_path
            path.write_bytes(corrupt(store, kind, header, range(1), rng))
            predict = ("predict", image, "--out", work / "out", "--model", model.path)
            results = {outcome(path, 2, *predict), outcome(path, 1, "audit", path)}
            path.write_bytes(store)
        tally[name][min(results - {"refused"}, default="refused")] += 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    import_module("cil.tools.predict")  # once, and not in every child
    with tempfile.TemporaryDirectory() as work:
        tally = measure(options.model, Path(work), options.count, options.seed)
    print(json.dumps(tally, indent=2))
    raise SystemExit(sum(counts["refused"] for counts in tally.values()) != options.count)


if __name__ == "__main__":
    main()
