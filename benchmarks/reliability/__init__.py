"""Crash, fuzz, limit, load and media format tests against a real server."""
