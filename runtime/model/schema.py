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


def schema_problems(method: str, tensors: Mapping[str, Array]) -> list[str]:
    if method not in SCHEMAS:
        return [f"it names the unknown method {method!r}"]
    schema = SCHEMAS[method]
    problems = [f"it holds the unknown tensor {name!r}" for name in sorted(tensors.keys() - schema.keys())]
    problems += [f"it lacks the tensor {name!r}" for name in sorted(schema.keys() - tensors.keys())]
    sizes = {"1": 1}
    for name, (dtype, axes) in schema.items():
        if (tensor := tensors.get(name)) is None:
            continue
        expected = tuple(sizes.setdefault(axis, size) for axis, size in zip(axes, tensor.shape, strict=False))
        if tensor.dtype != dtype or tensor.ndim != len(axes) or tensor.shape != expected:
            problems.append(f"its tensor {name!r} has the wrong type or shape ({tensor.dtype}, {tensor.shape})")
    return problems
