"""Worker processes that decode and embed media, so that a crash affects only one call."""
