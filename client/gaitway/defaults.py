"""The defaults that the client and the server share."""

DEFAULT_PORT = 50051
DEFAULT_GALLERY = "default"
DEFAULT_TOP_K = 5
DEFAULT_FPS = 25
MAX_MESSAGE_BYTES = 64 * 2**20
