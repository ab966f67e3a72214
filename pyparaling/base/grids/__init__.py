"""The file formats of tables. Each module presents its format as a `Grid` of text cells."""
