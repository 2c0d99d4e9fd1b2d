"""Upload storage with bounded memory use and no plaintext on disk."""

import secrets
import tempfile
import threading
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from gaitway_server.store.files import translate_write_errors

MAX_MEMORY_BYTES = 8 * 2**20
_AES_BLOCK_BYTES = algorithms.AES.block_size // 8


class Spool:
    """A byte buffer that spills to an unlinked file, encrypted with an in-memory key."""

    def __init__(self, directory: Path) -> None:
        self.size = 0
        self._directory = directory
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._key = secrets.token_bytes(32)
        self._lock = threading.Lock()
        self._is_closed = False

    def fits_in_memory(self, additional_bytes: int = 0) -> bool:
        """Return whether `additional_bytes` more fit in memory. If not, I/O blocks on the disk."""
        return self.size + additional_bytes <= MAX_MEMORY_BYTES

    def append(self, data: bytes) -> None:
        """Append `data`. Does nothing after `close`."""
        with self._lock:
            if self._is_closed:
                return
            if self.fits_in_memory(len(data)):
                self._memory += data
            else:
                self._append_to_file(data)
            self.size += len(data)

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes from `offset`, or no bytes after `close`."""
        with self._lock:
            if self._file is None:
                return bytes(memoryview(self._memory)[offset : offset + size])
            self._file.seek(offset)
            return self._apply_keystream(offset, self._file.read(size))

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
            self._file, self._memory, self._is_closed = None, bytearray(), True

    def _append_to_file(self, data: bytes) -> None:
        with translate_write_errors(self._directory / "upload"):
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0, dir=self._directory)  # noqa: SIM115
                self._write_encrypted(self._file, 0, bytes(self._memory))
                self._memory = bytearray()
            self._write_encrypted(self._file, self.size, data)

    def _write_encrypted(self, file: IO[bytes], offset: int, data: bytes) -> None:
        file.seek(offset)
        remaining = memoryview(self._apply_keystream(offset, data))
        while remaining:
            remaining = remaining[file.write(remaining) :]

    def _apply_keystream(self, offset: int, data: bytes) -> bytes:
        """Encrypt or decrypt `data` at `offset` with AES-CTR, which permits random access."""
        block_index, block_offset = divmod(offset, _AES_BLOCK_BYTES)
        encryptor = Cipher(
            algorithms.AES(self._key), modes.CTR(block_index.to_bytes(_AES_BLOCK_BYTES))
        ).encryptor()
        encryptor.update(bytes(block_offset))
        return encryptor.update(data)
