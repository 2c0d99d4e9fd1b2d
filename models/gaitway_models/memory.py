"""Release of freed heap memory to the operating system."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """Trim the glibc heap, which otherwise retains hundreds of megabytes after a clip."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
