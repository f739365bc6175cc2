"""How the report writes sizes and shares, and the words that it explains."""

from cil.runtime.wording import count

GLOSSARY = {
    "cil": "The program that taught the model, and that made this report.",
    "Model": "All the files that cil needs to recognise what it was taught.",
    "Segmentation": "Marking where in a picture each class is. Classification only names a picture's class.",
    "Class": "A kind of thing that the model was taught to recognise, such as a pallet or a crack.",
    "Step": "One change to the model, such as learning from one folder of images.",
    "Features": "A list of numbers that describes how an image, or a small patch of it, looks. They are not pixels.",
    "Prototype": "An average of the features of patches or images that look alike. It is also called a centre.",
    "Tensor": "A table of numbers with a name, a type and a shape.",
    "Checksum": "A short number that is computed from a file's bytes, and changes if any of them does.",
    "Fingerprint": "The checksum (SHA-256) of the store. It identifies the model, since the store names all its parts.",
}

LIMITS = (
    "It is no formal privacy guarantee. The stored numbers were computed from images, and such numbers can reveal "
    "something of them, above all where few images stand behind a prototype.",
    "It does not show that the original images were deleted. It sees only the files named here, and no backup, other "
    "folder or freed part of a disk.",
    "It detects accidents, and not forgery. Someone who rewrites the model can rewrite its checksums too, and can hide "
    "data among its numbers. To detect that, keep the fingerprint elsewhere and compare it later.",
)


def size(byte_count: int) -> str:
    """Three digits, in decimal units."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= 0.9995 * scale:
            value = byte_count / scale
            return f"{value:,.{(value < 99.95) + (value < 9.995)}f} {unit}"
    return count(byte_count, "byte")


def share(part: int, whole: int) -> str:
    fraction = part / max(whole, 1)
    return "under 0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"
