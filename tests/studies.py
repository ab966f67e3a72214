"""Studies in memory, without files or a report."""

import numpy as np
from in_memory import Study

from pyparaling.audio.types import Audio
from pyparaling.data.clips import Clip
from pyparaling.scoring.dataset import Dataset
from pyparaling.scoring.systems import System
from pyparaling.settings.scoring import ScoreSettings


def study_of(*matrices, labels, who, roles=("candidate", "control"), models=({}, {}), regression=False, **options):
    """A study in memory, with one system for each matrix."""
    pairs = enumerate(zip(labels, who, strict=True))
    clips = [Clip(str(row), Audio(f"{row}.wav"), f"s{speaker}", str(label)) for row, (label, speaker) in pairs]
    systems = [
        System(
            f"system{number}",
            roles[number],
            {"name": "m", "kind": "other", **models[number]},
            {"all": matrix.shape[1]},
            lambda keys, blocks, matrix=matrix: np.float32(matrix)[list(map(int, keys))],
        )
        for number, matrix in enumerate(matrices)
    ]
    return Study(Dataset.of(clips, regression), systems, ScoreSettings(regression), **options)
