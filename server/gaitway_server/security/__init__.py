"""Authorization, rate limits, the initial admin key and TLS."""
