"""The folds of EmoBox (Ma et al. 2024), and the scores that its authors published for them."""

from pathlib import Path, PurePosixPath

from pyparaling.io.tables import read_table
from pyparaling.runtime.errors import InputError

# The unweighted accuracy of frozen models under EmoBox's own classifier, averaged over the folds.
PUBLISHED = {
    "Whisper large v3": {"emodb": 91.3, "ravdess": 75.3, "cremad": 76.8, "emovo": 57.8, "turevdb": 81.3},
    "WavLM large": {"emodb": 92.6, "ravdess": 72.0, "cremad": 74.5, "emovo": 48.8, "turevdb": 79.5},
}
FoldLists = dict[str, tuple[set[str], set[str]]]  # by fold: the names of the training files and of the test files


def read_folds(root: Path, corpus: str) -> FoldLists:
    """`root` is EmoBox's repository or its folder `data`. The result is empty for a corpus that EmoBox lacks."""
    data = root / "data" if (root / "data").is_dir() else root
    if not any(data.glob("*/fold_1")):
        raise InputError(f"--emobox: {root} holds no folds; name a copy of EmoBox's repository")
    folds = sorted((data / corpus).glob("fold_*"))
    return {fold.name: (_names(fold, corpus, "train"), _names(fold, corpus, "test")) for fold in folds}


def _names(fold: Path, corpus: str, split: str) -> set[str]:
    table = read_table(fold / f"{corpus}_{split}_{fold.name}.jsonl", ["wav"])
    return {PurePosixPath(row.get("wav") or "").stem for row in table.rows}
