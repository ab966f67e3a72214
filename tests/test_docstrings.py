"""The examples in the package's docstrings. All their audio is synthetic."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest
import soundfile

import pyparaling


@pytest.fixture
def example_folder(cli, tmp_path, monkeypatch):
    """Tones of one second, low.wav and high.wav; table.csv, which lists more of them; its vectors and classifier."""
    folder, times = tmp_path, np.arange(16000) / 16000
    noise, rows = np.random.default_rng(0), ["file,speaker,label"]
    for label, pitch in (("low", 110), ("high", 260)):
        for take in range(13):
            name = f"{label}{take or ''}.wav"
            tone = sum(np.sin(2 * np.pi * (pitch + take) * harmonic * times) / harmonic for harmonic in range(1, 9))
            soundfile.write(folder / name, 0.2 * tone + noise.normal(0, 0.003, len(times)), 16000)
            rows += [f"{name},speaker{take % 4},{label}"] if take else []
    (folder / "table.csv").write_text("\n".join(rows))
    monkeypatch.chdir(folder)
    cli("fit", "--no-controls", "table.csv", "classifier")
    cli("embed", "table.csv", "vectors")


@pytest.mark.slow
def test_every_example_gives_what_it_shows(example_folder):
    names = [module.name for module in pkgutil.walk_packages(pyparaling.__path__, "pyparaling.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert not sum(result.failed for result in results)
    assert sum(result.attempted for result in results) > 50
