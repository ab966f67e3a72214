"""`--unit`: the groups of clips that get one decision, such as a patient's visit."""

from collections.abc import Sequence

from pyparaling.data.clips import Clip
from pyparaling.data.columns import column_cells
from pyparaling.io.cells import column_key
from pyparaling.runtime.errors import InputError, some_of


def unit_cells(clips: Sequence[Clip], names: Sequence[str]) -> dict[str, list[str]]:
    """The columns that name each clip's group. No group has two speakers, so visit stands for speaker,visit."""
    speakers = [clip.speaker or "" for clip in clips]
    columns = {
        name: speakers if column_key(name) == "speaker" else column_cells(clips, name, "--unit") for name in names
    }
    for name, cells in columns.items():
        if blank := [clip.key for clip, cell in zip(clips, cells, strict=True) if not cell]:
            remedy = "name that column with --speaker-column, or fill it in" if cells is speakers else "fill it in"
            raise InputError(f"--unit: {len(blank)} clip(s) have no {name} ({some_of(blank, 3)}); {remedy}")
    groups = list(zip(*columns.values(), strict=True))
    return (
        {"speaker": speakers} | columns if len(set(zip(groups, speakers, strict=True))) > len(set(groups)) else columns
    )
