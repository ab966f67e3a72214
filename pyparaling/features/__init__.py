"""Kaldi's frame-level features."""
