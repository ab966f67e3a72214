"""Summaries of spoken documents, from prosody and timing alone (Maskey and Hirschberg 2006)."""
