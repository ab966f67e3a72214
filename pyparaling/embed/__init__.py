"""From audio to one vector per clip."""
