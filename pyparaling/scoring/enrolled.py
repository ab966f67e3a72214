"""Who was enrolled by `--enrol`, and who was not."""

from dataclasses import dataclass

from pyparaling.runtime.errors import some_of

LISTED_SPEAKERS = 50


@dataclass(frozen=True)
class Enrolled:
    enrolled: dict[str, int]  # by speaker: the number of calm clips, or of the segments of long ones
    not_enrolled: list[str]

    @property
    def summary(self) -> str:
        named = some_of((f"{name} ({count})" for name, count in self.enrolled.items()), LISTED_SPEAKERS)
        return f"enrolled {len(self.enrolled)} speaker(s), with this many calm clips: {named}"

    @property
    def warnings(self) -> list[str]:
        names = some_of(self.not_enrolled, LISTED_SPEAKERS)
        message = f"{len(self.not_enrolled)} speaker(s) are not enrolled, and are judged without calm speech: {names}"
        return [message] if self.not_enrolled else []
