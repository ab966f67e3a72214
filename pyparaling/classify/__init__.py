"""From vectors of any source to predictions and scores."""
