"""What an audit finds. The fields are the keys of `cil audit --json`; see docs/development/reports.md."""

from typing import Literal

from msgspec import Struct, field

from cil.runtime.model.signatures import Picture

Subject = Literal["model folder", "pack", "store file"]
ProblemKind = Literal["damaged", "missing", "foreign", "leftover", "limit"]
FileRole = Literal[
    "store", "head", "backbone", "weights", "undo", "checkpoint", "lock", "pack", "engine",
    "leftover", "foreign", "unverified",
]  # fmt: skip


class Problem(Struct, frozen=True):
    kind: ProblemKind
    path: str
    message: str  # names the file, the cause and the remedy


class FileEntry(Struct, frozen=True):
    path: str  # from the audited folder
    role: FileRole
    bytes: int
    picture: Picture | None = None  # by its content


class ClassEntry(Struct, frozen=True):
    name: str
    value: int
    step: int
    bytes: int
    centres: int
    images: int
    fewest_images: int | None  # behind any one of its centres


class GroupEntry(Struct, frozen=True):
    """The tensors whose names begin alike, such as good/."""

    name: str
    bytes: int
    centres: int
    fewest_images: int | None


class TensorEntry(Struct, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int


class StepEntry(Struct, frozen=True):
    step: int
    kind: str
    classes: tuple[str, ...]
    images: int
    image_bytes: int
    tensor_bytes: int
    growth_bytes: int
    link: str
    change: str  # in words
    date: str | None
    comment: str


class Pair(Struct, frozen=True):
    classes: tuple[str, str]
    distance: float
    confusable: bool
    too_few_images: bool  # to tell, so it counts as confusable


class Audit(Struct, kw_only=True):
    """If the store does not open, all that comes from inside it stays empty."""

    answer: str = ""  # whether any image is stored, as a sentence
    holds_images: bool | None = None  # None: none was found, but some bytes could not be verified
    ok: bool = False
    path: str
    full_path: str = ""
    subject: Subject = "model folder"
    model_hash: str | None = None
    task: str | None = None
    method: str | None = None
    backbone: str | None = None
    total_bytes: int = 0
    store_bytes: int = 0
    head_bytes: int | None = None
    background_bytes: int = 0
    background_centres: int = 0
    background_fewest_images: int | None = None
    shared_bytes: int = 0  # all that belongs to no class's prototypes
    groups: list[GroupEntry] = field(default_factory=list)  # those bytes in detail
    header_bytes: int = 0
    images: int = 0
    image_bytes: int = 0
    exemplar_images: int = 0
    exemplar_bytes: int = 0
    fewest_images: int | None = None
    classes: list[ClassEntry] = field(default_factory=list)
    tensors: list[TensorEntry] = field(default_factory=list)
    head_tensors: list[TensorEntry] = field(default_factory=list)
    steps: list[StepEntry] = field(default_factory=list)
    closest: list[Pair] = field(default_factory=list)
    files: list[FileEntry] = field(default_factory=list)
    cache_folder: str | None = None
    cache_files: list[FileEntry] | None = None
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
