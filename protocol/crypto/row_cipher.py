"""A round's rows, encrypted once for all the members under a key that only this round uses."""

import nacl.exceptions
from nacl.secret import SecretBox

from meritnet.protocol.errors import BadMessage

KEY_BYTES = SecretBox.KEY_SIZE


def encrypt_rows(key: bytes, rows: bytes) -> bytes:
    """The result begins with a random nonce."""
    return bytes(SecretBox(key).encrypt(rows))


def decrypt_rows(key: bytes, encrypted: bytes) -> bytes:
    try:
        return SecretBox(key).decrypt(encrypted)
    except nacl.exceptions.CryptoError:
        raise BadMessage("its rows are not encrypted under the announced key") from None
