"""Options, server setup, data readers and metrics that benchmarks share."""
