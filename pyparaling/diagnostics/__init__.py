"""What a score rests on: subgroups, confounds, voice measures, errors and warnings."""
