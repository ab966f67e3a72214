"""Corpora, read from any layout into one list of clips."""
