"""Frame-level features: Kaldi's spectral features, F0, and the inputs of the networks."""
