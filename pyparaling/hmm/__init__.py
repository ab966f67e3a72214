"""Lexicons, HMM graphs, their search, and GMM training."""
