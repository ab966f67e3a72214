"""A stored classifier: its files, prediction, segments and export."""
