"""Multi-person tracking: from frames to tracks, each with a sample or a refusal."""
