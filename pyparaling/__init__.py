"""Paralinguistic classification from a hybrid HMM/DNN acoustic model."""
