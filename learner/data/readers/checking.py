"""Reading every file of a listing, naming its codes, and testing the labels for syntax and for sense."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from rich.progress import Progress

from cil.learner.data.readers.layout import Split
from cil.learner.data.readers.listing import Listing, NameList, check_class_count
from cil.learner.data.readers.mask_values import MaskLegend
from cil.learner.data.readers.scan import Scanned, scan
from cil.learner.data.readers.unread import hidden_masks
from cil.runtime.errors import CilError, raise_together
from cil.runtime.model.names import BACKGROUND, IGNORED, canonical, clean_name, name_key
from cil.runtime.wording import some


@dataclass(frozen=True)
class Checked:
    """Entries without problems, and what their codes mean."""

    listing: Listing
    items: Sequence[Scanned]
    meanings: Mapping[NameList, Mapping[int, str]]

    @property
    def reserved(self) -> Collection[str]:
        return (BACKGROUND, IGNORED) if self.listing.task == "segmentation" else ()

    def of_split(self, split: Split | None) -> "Checked":
        items = (item for item in self.items if item.entry.image not in self.listing.left_out)
        return replace(self, items=[item for item in items if item.entry.split == split])

    def declared(self) -> list[str]:
        names = (_spelling(name, self.listing) for legend in self.meanings for name in legend.declared)
        return [name for name in dict.fromkeys(names) if name not in self.reserved]

    def shown(self, item: Scanned) -> set[str]:
        return {self.meanings[item.entry.legend][region.code] for region in item.regions}

    def drawn(self) -> list[str]:
        found = {name for item in self.items for name in self.shown(item)}.difference(self.reserved)
        return [name for name in dict.fromkeys([*self.declared(), *sorted(found)]) if name in found]


def check(where: str, listing: Listing, splits: Collection[Split], progress: Progress | None) -> Checked:
    """Read every file of these splits, and raise all their problems together."""
    entries = [entry for entry in listing.entries if entry.image not in listing.left_out]
    # The other splits are read for what their codes mean, and the training split for its copies among the held out.
    others = [e for e in entries if e.split not in splits and (e.legend.needs_every_split or e.split == "train")]
    entries = [entry for entry in entries if entry.split in splits]
    unused, _ = scan(others, listing, None)
    used, problems = scan(entries, listing, progress)
    problems = [text for split, text in listing.problems if split is None or split in splits] + problems
    codes = {entry.legend: Counter[int]() for entry in sorted((*entries, *others), key=lambda entry: entry.split)}
    for item in (*unused, *used):
        objects = Counter(code for code, _ in item.objects)  # one may be wholly covered
        codes[item.entry.legend].update(objects | Counter(region.code for region in item.regions))
    meanings = {
        legend: {code: _spelling(name, listing) for code, name in legend.names(found, listing).items()}
        for legend, found in codes.items()
    }
    for item in used:
        if nameless := [region.code for region in item.regions if region.code not in meanings[item.entry.legend]]:
            problems.append(f"{item.entry.label} {item.entry.legend.explain(nameless)}")
    problems += _name_problems(where, {name for names in meanings.values() for name in names.values()})
    raise_together(where, list(dict.fromkeys(problems)))
    if not used:
        raise CilError(f"{where} has no labelled images. Export the images together with their labels.")
    if found := hidden_masks(used):
        flag = "--format images" if listing.request.is_unlabelled else "--format classes"
        raise CilError(f"{found} Put them in masks/, beside images/. If they are no masks, give {flag}.")
    learned = {item.image_hash: item.entry.image for item in (*unused, *used) if item.entry.split == "train"}
    copies = {item for item in used if item.entry.split != "train" and item.image_hash in learned}
    files = (item.entry.image for item in copies if item.entry.image is not learned[item.image_hash])
    listing.leave_out("Held-out copies of training images", files, meant=True)
    return Checked(listing, [item for item in used if item not in copies], meanings)


def check_sense(where: str, part: Checked) -> None:
    """Labels may fit their format's syntax, and still hardly mean what it says."""
    listing, items = part.listing, part.items
    boxes = sum(code in item.entry.legend.boxes for item in items for code, _ in item.objects)
    beyond = [item.entry.label for item in items for _ in range(item.overshooting)]
    if len(beyond) > max(1, boxes / 4):
        cause = f"{len(beyond):,} boxes reach well beyond their images, as in {beyond[0]}."
        listing.doubt(f"{cause} Corners may be written in place of a size, or the images cropped.", "as-drawn")
    binary = (item for item in items if isinstance(item.entry.legend, MaskLegend) and item.entry.legend.is_binary)
    areas = [(part.meanings[item.entry.legend][code], pixels) for item in binary for code, pixels, _ in item.regions]
    if sum(pixels for name, pixels in areas if name == BACKGROUND) < sum(pixels for _, pixels in areas) / 10:
        listing.doubt(f"The masks of {where} are nearly all white, which is the class. Are they inverted?", "as-drawn")
    first: dict[object, Scanned] = {}
    twins = ((first.setdefault((item.image_hash, item.entry.legend), item), item) for item in items)
    if torn := [f"{one.entry.image} = {other.entry.image}" for one, other in twins if one.regions != other.regions]:
        listing.warnings.append(f"The same image appears with different labels: {some(torn, 2)}.")
    if turned := [item.entry.label for item in items if item.may_be_turned]:
        cause = "EXIF orientation turns or mirrors the image; its labels are taken as drawn on the upright picture"
        listing.warnings.append(f"{cause}: {some(turned, 2)}.")


def _spelling(name: str, listing: Listing) -> str:
    name = canonical(name) if listing.task == "segmentation" else name
    try:
        return clean_name(name)
    except CilError:
        return name  # a problem only if the class is drawn


def _name_problems(where: str, names: Collection[str]) -> list[str]:
    check_class_count(where, len(set(names) - {BACKGROUND, IGNORED}))
    problems, spellings = [], defaultdict(list)
    for name in sorted(names):
        try:
            spellings[name_key(clean_name(name))].append(repr(name))
        except CilError as error:
            problems.append(f"{where}: {error}")
    return problems + [
        f"{where} has class names that differ only by case: {' and '.join(same)}. "
        "Spell them alike if they are one class, and otherwise rename one."
        for same in spellings.values()
        if len(same) > 1
    ]
