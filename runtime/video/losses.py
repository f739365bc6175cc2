"""What a reading of a video file did not get, and how to say it."""

from dataclasses import dataclass

from cil.runtime.wording import count


@dataclass
class Losses:
    decoded: int = 0
    lost: int = 0  # frames that are in the file and gave no picture
    damaged: int = 0  # frames that gave a picture from incomplete data
    first_fault_seconds: float | None = None
    declared_frames: int | None = None
    missing_seconds: float = 0.0  # by how much the file ends before the length that it declares
    unreadable_parts: int = 0  # places where the container itself could not be parsed

    def notes(self, name: object) -> list[str]:
        """One sentence or two for each kind of loss. An intact file has none."""
        notes, faults = [], []
        if self.lost:
            faults.append(f"{count(self.lost, 'frame')} could not be decoded")
        if self.damaged:
            faults.append(f"{count(self.damaged, 'frame')} came from incomplete data")
        if self.unreadable_parts:
            faults.append(f"{count(self.unreadable_parts, 'part')} of the file could not be read")
        if faults:
            start = "" if self.first_fault_seconds is None else f" from about {self.first_fault_seconds:.1f} s"
            notes.append(
                f"{name} is damaged{start}: {', and '.join(faults)}. "
                "The frames after such a place can be smeared until the next key frame."
            )
        if self.missing_seconds:
            declared = f" of the {self.declared_frames:,} that it declares" if self.declared_frames else ""
            notes.append(
                f"{name} is cut short: it ends {self.missing_seconds:.2f} s early, "
                f"after {count(self.decoded, 'frame')}{declared}."
            )
        return notes
