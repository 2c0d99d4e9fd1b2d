"""Encryption at rest, and keyed digests for looking up encrypted names.

A ciphertext is: version byte | AES-256-GCM(length, data, padding) | salt. Its key is an HMAC of the
salt, so no key is used twice, and erasing the trailing salt makes the ciphertext undecryptable.
"""

import base64
import hmac
import json
import secrets
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gaitway_server.store.errors import EncryptionKeyError, StoreCorruptError
from gaitway_server.store.files import replace_private_file

KEY_BYTES = 32

# SQLite zeroes the overflow pages of a deleted row, but can leave copies of the row's start in
# tree pages that it has rebalanced. A value longer than a page always ends in an overflow page.
ERASABLE_BYTES = 4096

_VERSION = b"\x01"
_SALT_BYTES = 16
_NONCE = bytes(12)
_LENGTH = struct.Struct("<I")

Context = tuple[str, ...]
"""Associated data: a value's type and identity. Decryption requires the same context."""


class Encryptor:
    """Authenticated encryption under one key."""

    def __init__(self, encryption_key: bytes) -> None:
        self._encryption_key = encryption_key

    def encrypt(self, data: bytes, context: Context, pad_to: int = ERASABLE_BYTES) -> bytes:
        """Encrypt `data`, zero-padded to at least `pad_to` bytes, and bind it to `context`."""
        salt = secrets.token_bytes(_SALT_BYTES)
        padded = _LENGTH.pack(len(data)) + data.ljust(pad_to, b"\0")
        return (
            _VERSION
            + self._create_aead(salt).encrypt(_NONCE, padded, _encode_context(context))
            + salt
        )

    def decrypt(self, ciphertext: bytes, context: Context) -> bytes:
        """Return the plaintext. Raises StoreCorruptError if the key, `context` or tag differs."""
        try:
            # A missing row gives None, and one flipped bit turns a SQLite blob into text.
            if not (isinstance(ciphertext, bytes) and ciphertext.startswith(_VERSION)):
                raise InvalidTag
            body, salt = ciphertext[1:-_SALT_BYTES], ciphertext[-_SALT_BYTES:]
            padded = self._create_aead(salt).decrypt(_NONCE, body, _encode_context(context))
        except InvalidTag:
            name = " ".join(map(str, context[:2]))
            raise StoreCorruptError(
                f"The stored {name} is corrupt. Restore a backup to repair it, or delete it."
            ) from None
        (length,) = _LENGTH.unpack_from(padded)
        return padded[_LENGTH.size : _LENGTH.size + length]

    def encrypt_fields(
        self, fields: Mapping[str, object], context: Context, pad_to: int = ERASABLE_BYTES
    ) -> bytes:
        return self.encrypt(json.dumps(fields).encode(), context, pad_to)

    def decrypt_fields(self, ciphertext: bytes, context: Context) -> dict[str, Any]:
        return dict(json.loads(self.decrypt(ciphertext, context)))

    def _create_aead(self, salt: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._encryption_key, salt, "sha256"))


class Cipher(Encryptor):
    """The store's master key.

    Args:
        digest_key: Given after a rotation. Digests are one-way, so their key cannot be replaced.
    """

    def __init__(self, key: bytes, digest_key: bytes | None = None) -> None:
        super().__init__(hmac.digest(key, b"gaitway encryption", "sha256"))
        self.digest_key = digest_key or hmac.digest(key, b"gaitway digest", "sha256")
        self.fingerprint = (
            self.compute_digest("key", key.hex()) if digest_key else self.compute_digest("key")
        )

    def compute_digest(self, *context: str) -> str:
        """Return a keyed 128-bit hash of `context`, in hexadecimal."""
        return hmac.digest(self.digest_key, _encode_context(context), "sha256")[:16].hex()


def _encode_context(context: Context) -> bytes:
    return json.dumps(context, default=repr).encode()


def load_or_create_cipher(key_file: Path, digest_key: bytes | None = None) -> Cipher:
    """Return the cipher in `key_file`, after writing a random key there if it does not exist.

    Args:
        digest_key: For a rotation, the key to keep for digests. It is written after a colon.
    """
    if not key_file.exists():
        keys = [secrets.token_bytes(KEY_BYTES), *([digest_key] if digest_key else [])]
        with replace_private_file(key_file) as temporary_path:
            temporary_path.write_bytes(b":".join(map(base64.b64encode, keys)) + b"\n")
    return load_cipher(key_file)


def load_matching_cipher(
    key_file: Path, fingerprint: str, database_name: str, option: str = "--encryption-key-file"
) -> Cipher:
    """Return the cipher in `key_file`. Raises EncryptionKeyError unless it has `fingerprint`.

    Args:
        database_name, option: Named in the error message.
    """
    hint = (
        f"{database_name} was encrypted with the key whose fingerprint is {fingerprint[:8]}. "
        f"Copy that key there, or name its file with {option}."
    )
    if not key_file.exists():
        raise EncryptionKeyError(f"The encryption key {key_file} is missing. {hint}")
    cipher = load_cipher(key_file)
    if cipher.fingerprint != fingerprint:
        raise EncryptionKeyError(f"The encryption key {key_file} is the wrong one. {hint}")
    return cipher


def load_cipher(key_file: Path) -> Cipher:
    """Return the cipher in `key_file`. Raises EncryptionKeyError if it is unreadable or invalid."""
    try:
        text = "".join(key_file.read_text("utf-8-sig").split())
        keys = [base64.b64decode(part, validate=True) for part in text.split(":", 1)]
    except OSError as error:
        raise EncryptionKeyError(
            f"Cannot read the encryption key {key_file}: {error.strerror}."
        ) from error
    except ValueError:
        keys = [b""]
    if min(map(len, keys)) < KEY_BYTES:
        raise EncryptionKeyError(
            f"{key_file} is not an encryption key: it must hold {KEY_BYTES} random bytes in "
            f"base64, as `openssl rand -base64 {KEY_BYTES}` writes."
        )
    return Cipher(*keys)
