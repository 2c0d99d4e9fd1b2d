"""Latency, throughput and memory use."""
