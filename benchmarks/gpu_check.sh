#!/usr/bin/env bash
# All that needs an NVIDIA GPU, the most telling first, in under ten minutes. See docs/development/engines.md.
#
#     benchmarks/gpu_check.sh [CIFAR100]
#
# It runs from a checkout, installed or not. Beside cil's own dependencies it needs torch with CUDA and any ONNX
# Runtime, and it leaves out the parts that need more. A part that fails does not stop the others. Exits 1 if any failed.
# With CIL_MODEL set, doctor tries that model. With IMAGES set too, its FP16 engines are compared with FP32 on that
# folder. CIFAR100 is the data for praka_cifar100.py, which then follows and takes hours.
set -u
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python}
export PYTHONPATH=$root/src${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 CIL_REQUIRE_GPU=1
limit=${LIMIT_SECONDS:-570}
failed=() left_out=()

has() { "$python" -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' "$@"; }

has_weights() {
    "$python" -c 'import sys; from cil.learner.pretrained import load_pretrained as load; load(sys.argv[1])' "$1" 2>/dev/null
}

part() {
    local remaining=$((limit - SECONDS))
    if ((remaining <= 0)); then
        left_out+=("$*: out of time")
        return
    fi
    printf '\n== %s\n' "$*"
    timeout --foreground "$remaining" "$python" "$@"
    case $? in
    0) ;;
    124) failed+=("$*: out of time. Run it again, with the engines now cached, or raise LIMIT_SECONDS") ;;
    *) failed+=("$*") ;;
    esac
}

"$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' ||
    { echo "$python has no torch that finds a GPU. Check nvidia-smi, and set PYTHON to cil's Python." >&2; exit 2; }

chosen_tests=()
if has_weights dinov2-small; then
    part "$root/benchmarks/gpu_learning.py"
    if ! has_weights sam2.1-hiera-tiny; then
        left_out+=("outlining boxes: no weights of Segment Anything")
        chosen_tests=(-k "not boxes_are_outlined")
    fi
else
    left_out+=("learning with mixture: no DINOv2 weights. Set CIL_WEIGHTS to what benchmarks/compact_weights.py writes")
    chosen_tests=(-k "test_on_gpu or trains_its_backbone")
fi
if has pytest hypothesis httpx; then
    part -m pytest -q -rs "$root/tests/gpu/test_learning.py" "$root/tests/gpu/test_on_gpu.py" "${chosen_tests[@]}"
else
    left_out+=("the tests: they need pytest, hypothesis and httpx")
fi
part -m cil doctor --full
if has torchvision; then
    part "$root/benchmarks/gpu_speed.py"
else
    left_out+=("gpu_speed.py: it needs torchvision")
fi
if [[ -n ${CIL_MODEL:-} && -n ${IMAGES:-} ]]; then
    for engine in cuda trt; do
        part "$root/benchmarks/fp16_agreement.py" "$CIL_MODEL" "$IMAGES" --engine "$engine"
    done
fi
if (($#)); then
    "$python" "$root/benchmarks/praka_cifar100.py" "$1" || failed+=("praka_cifar100.py")
else
    left_out+=("PRAKA on CIFAR-100: no data was named")
fi

echo
((${#left_out[@]} == 0)) || printf 'Left out: %s\n' "${left_out[@]}"
((${#failed[@]} == 0)) || { printf 'Failed: %s\n' "${failed[@]}"; exit 1; }
