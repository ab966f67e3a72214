"""The options of scoring and prediction, each declared once. Nothing heavy is imported here, so --help is quick."""
