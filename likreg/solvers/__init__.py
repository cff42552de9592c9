"""Finding a maximum, or the reason that there is none."""
