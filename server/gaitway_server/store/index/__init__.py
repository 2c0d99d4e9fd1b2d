"""The candidate index, which selects the subjects that a search scores exactly."""
