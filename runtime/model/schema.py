"""The tensors that each method may store. Anything else in a store is refused.

A `rows/` tensor has one row for each entry of `rows/class`, which holds the mask value that owns the row.
A `shared/` tensor belongs to all classes together. A letter in a shape stands for one size throughout a store.
"""

from collections.abc import Mapping

from cil.runtime.arrays import Array

TensorSchema = dict[str, tuple[str, str]]  # name: (NumPy dtype, one letter an axis)

_EVERY_METHOD: TensorSchema = {
    "rows/class": ("uint16", "R"),
    "rows/images": ("uint32", "R"),  # how many images stand behind the row
    "rows/count": ("float32", "R"),  # how many features do
}

SCHEMAS: dict[str, TensorSchema] = {
    "mixture": {
        **_EVERY_METHOD,
        "rows/centre": ("int8", "RD"),
        "rows/scale": ("float32", "R"),
        "shared/axes": ("int8", "KD"),
        "shared/axis_scale": ("float32", "K"),
        "shared/floor": ("float16", "D"),
        "shared/mean": ("float16", "D"),
        "shared/unit": ("float16", "D"),
    },
    "star": {
        **_EVERY_METHOD,
        "rows/centre": ("float32", "RD"),
        "rows/spread": ("float32", "RD"),
        "rows/norm_mean": ("float32", "R"),
        "rows/norm_std": ("float32", "R"),
        "shared/background_count": ("float32", "1"),
    },
    "praka": {
        **_EVERY_METHOD,
        "rows/centre": ("float32", "RD"),
        "shared/radius": ("float32", "1"),
    },
}

# Each is whole or absent. The letters of the method's own tensors keep their sizes, and any other is the group's own.
OPTIONAL_GROUPS: dict[str, tuple[TensorSchema, ...]] = {
    "mixture": (
        {  # How firmly each class's weights are held: axesᵀ·axes + diag(floor²)
            "curvature/class": ("uint16", "C"),
            "curvature/axes": ("int8", "CAW"),
            "curvature/axis_scale": ("float32", "CA"),
            "curvature/floor": ("float16", "CW"),
        },
        {  # Good parts. A prototype is centre × scale × unit + mean: a feature, and two colours
            "good/centre": ("int8", "GF"),
            "good/scale": ("float32", "G"),
            "good/count": ("float32", "G"),  # how many patches stand behind it
            "good/images": ("uint32", "G"),
            "good/reach": ("float32", "G"),  # 0, or for a place that was accepted, what divides distances from it
            "good/mean": ("float16", "F"),
            "good/unit": ("float16", "F"),
            "good/weight": ("float16", "F"),  # of each channel in a distance
            "good/scores": ("float32", "S"),  # one for each image that was held out
        },
        {  # The views that the model can judge
            "scene/centre": ("int8", "VE"),
            "scene/images": ("uint32", "V"),
            "scene/size": ("uint32", "V2"),
            "scene/gaps": ("float32", "T"),
            "scene/least": ("float32", "4"),
        },
        {"unknown/scores": ("float32", "U")},  # a classifier's: how far held-out images lay from every class
    ),
}


def allowed_tensors(method: str) -> TensorSchema:
    groups = (SCHEMAS[method], *OPTIONAL_GROUPS.get(method, ()))
    return {name: entry for group in groups for name, entry in group.items()}


def schema_problems(method: str, tensors: Mapping[str, Array]) -> list[str]:
    if method not in SCHEMAS:
        return [f"it names the unknown method {method!r}"]
    problems = [f"it holds the unknown tensor {name!r}" for name in sorted(tensors.keys() - allowed_tensors(method))]
    sizes = {"1": 1, "2": 2, "4": 4}
    problems += _group_problems(SCHEMAS[method], tensors, sizes)
    for group in OPTIONAL_GROUPS.get(method, ()):
        if group.keys() & tensors.keys():
            problems += _group_problems(group, tensors, dict(sizes))
    return problems


def _group_problems(group: TensorSchema, tensors: Mapping[str, Array], sizes: dict[str, int]) -> list[str]:
    """`sizes` gains the size of each letter that it did not hold."""
    problems = [f"it lacks the tensor {name!r}" for name in sorted(group.keys() - tensors.keys())]
    for name, (dtype, axes) in group.items():
        if (tensor := tensors.get(name)) is None:
            continue
        expected = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, tensor.shape, strict=False))
        if tensor.dtype != dtype or tensor.ndim != len(axes) or tensor.shape != expected:
            problems.append(f"its tensor {name!r} has the wrong type or shape ({tensor.dtype}, {tensor.shape})")
    return problems
