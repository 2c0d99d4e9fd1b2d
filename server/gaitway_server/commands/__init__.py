"""The commands that need the server extra. Each module exposes `app`."""
