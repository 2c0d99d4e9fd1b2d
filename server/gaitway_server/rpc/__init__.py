"""The gRPC service: middleware, request parsing and the handler of each RPC."""
