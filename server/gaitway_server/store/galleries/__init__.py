"""Changing and listing galleries: enrollment, erasure and the repositories."""
