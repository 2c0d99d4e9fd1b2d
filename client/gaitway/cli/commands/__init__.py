"""The commands that call a server, one module each."""
