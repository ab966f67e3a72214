"""Scoring on vectors from any source: folds, the SVM, model selection and statistics."""
