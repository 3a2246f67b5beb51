"""Signatures and the AES envelope of WeChat's safe mode."""

import base64
import hashlib
import hmac
import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7

_PADDING = PKCS7(32 * 8)  # WeChat pads to 32 bytes, not to AES's 16


def sign(*parts: str) -> str:
    return hashlib.sha1("".join(sorted(parts)).encode()).hexdigest()


def is_signed(signature: str, *parts: str) -> bool:
    return hmac.compare_digest(signature.encode(), sign(*parts).encode())


class Envelope:
    def __init__(self, aes_key: str, app_id: str) -> None:
        key = base64.b64decode(aes_key + "=")
        self._cipher = Cipher(algorithms.AES(key), modes.CBC(key[:16]))
        self._app_id = app_id.encode()

    def seal(self, message: bytes) -> str:
        padder, encryptor = _PADDING.padder(), self._cipher.encryptor()
        padded = (
            padder.update(os.urandom(16) + len(message).to_bytes(4) + message + self._app_id)
            + padder.finalize()
        )
        return base64.b64encode(encryptor.update(padded) + encryptor.finalize()).decode()

    def open(self, sealed: str) -> bytes:
        """Raises ValueError unless it was sealed with this key for this account."""
        unpadder, decryptor = _PADDING.unpadder(), self._cipher.decryptor()
        padded = decryptor.update(base64.b64decode(sealed)) + decryptor.finalize()
        content = unpadder.update(padded) + unpadder.finalize()
        end = 20 + int.from_bytes(content[16:20])
        if content[end:] != self._app_id:
            raise ValueError("sealed for another account")
        return content[20:end]
