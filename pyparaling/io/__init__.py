"""File formats: text, tables, arks, TextGrids, RTTM and stored records."""
