"""The handler of each RPC."""
