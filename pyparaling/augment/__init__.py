"""Data augmentation: changed copies of speech, as waveforms or as features."""
