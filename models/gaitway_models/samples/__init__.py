"""Construction, validation and serialization of samples and tracks."""
