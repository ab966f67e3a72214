"""The files that the examples in this package's docstrings use. All their audio is synthetic."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile


@pytest.fixture(scope="session")
def example_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Tones of one second, low.wav and high.wav; table.csv, which lists more of them; its vectors and classifier."""
    folder, times = tmp_path_factory.mktemp("examples"), np.arange(16000) / 16000
    noise, rows = np.random.default_rng(0), ["file,speaker,label"]
    for label, pitch in (("low", 110), ("high", 260)):
        for take in range(13):
            name = f"{label}{take or ''}.wav"
            tone = sum(np.sin(2 * np.pi * (pitch + take) * harmonic * times) / harmonic for harmonic in range(1, 9))
            soundfile.write(folder / name, 0.2 * tone + noise.normal(0, 0.003, len(times)), 16000)
            rows += [f"{name},speaker{take % 4},{label}"] if take else []
    (folder / "table.csv").write_text("\n".join(rows))
    for command in ("fit --no-controls table.csv classifier", "embed table.csv vectors"):
        subprocess.run([sys.executable, "-m", "pyparaling", *command.split()], cwd=folder, check=True)
    return folder


@pytest.fixture(autouse=True)
def in_example_folder(example_folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(example_folder)
