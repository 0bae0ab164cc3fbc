"""A party is its Ed25519 key; its id is the public half in lower-case base32."""

import base64
import functools
import logging
from pathlib import Path

import nacl.exceptions
from nacl.public import Box, SealedBox
from nacl.signing import SigningKey, VerifyKey

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.files import read_document, write_document
from meritnet.protocol.text import printable

log = logging.getLogger("meritnet.identity")


class Identity:
    def __init__(self, seed: bytes | None = None) -> None:
        self._key = SigningKey.generate() if seed is None else SigningKey(seed)
        self.id = _id_of(bytes(self._key.verify_key))
        self._box_with = functools.lru_cache(limits.MAX_NODES)(self._make_box)

    @classmethod
    def load(cls, path: Path) -> "Identity":
        """Read the key at `path`, making it if there is none."""
        document = read_document(path, "key")
        if document is None:
            identity = cls()
            try:
                content = {"id": identity.id, "seed": bytes(identity._key).hex()}
                write_document(path, "key", content, replace=False)
            except FileExistsError:
                return cls.load(path)
            log.info("made a new key in %s; standing belongs to the key, so keep the file", path)
            return identity
        try:
            identity = cls(bytes.fromhex(document["seed"]))
            if identity.id == document["id"]:
                return identity
        except (KeyError, TypeError, ValueError):
            pass
        raise UsageError(f"the key in {path} is damaged; restore it from a backup")

    def sign(self, content: bytes) -> bytes:
        return self._key.sign(content).signature

    def unseal(self, sealed: bytes) -> bytes:
        try:
            return self._box.decrypt(sealed)
        except nacl.exceptions.CryptoError:
            raise BadMessage("it is not sealed to this key") from None

    def encrypt(self, party_id: str, content: bytes) -> bytes:
        """So that only that party can read it, and knows whose it is. It begins with a random nonce."""
        return bytes(self._box_with(party_id).encrypt(content))

    def decrypt(self, party_id: str, content: bytes) -> bytes:
        try:
            return self._box_with(party_id).decrypt(content)
        except nacl.exceptions.CryptoError:
            raise BadMessage("its sender has not encrypted it to this key") from None

    def _make_box(self, party_id: str) -> Box:
        try:
            return Box(
                self._key.to_curve25519_private_key(), _public_key(party_id).to_curve25519_public_key()
            )
        except nacl.exceptions.CryptoError:
            raise BadMessage("nothing can be encrypted to its key") from None

    @functools.cached_property
    def _box(self) -> SealedBox:  # type: ignore[type-arg]
        return SealedBox(self._key.to_curve25519_private_key())


def verify(party_id: str, content: bytes, signature: bytes) -> None:
    try:
        _public_key(party_id).verify(content, signature)
    except (nacl.exceptions.CryptoError, ValueError):
        raise BadMessage("its signature is wrong", "forged") from None


def seal(party_id: str, content: bytes) -> bytes:
    """Encrypt so that only `party_id` can read."""
    return _box_for(party_id).encrypt(content)


def check_id(text: str, what: str) -> str:
    party_id = text.strip().lower()
    try:
        _public_key(party_id)
    except ValueError:
        way_out = "give all 52 characters that a party logs at start-up"
        raise UsageError(f"{what}: {printable(text, 80)!r} is not an id; {way_out}") from None
    return party_id


def _id_of(public: bytes) -> str:
    return base64.b32encode(public).decode().rstrip("=").lower()


@functools.lru_cache(maxsize=2 * limits.MAX_NODES)
def _public_key(party_id: str) -> VerifyKey:
    public = base64.b32decode(party_id.upper() + "====")
    # The last character has spare bits: without this check one key could go by sixteen ids.
    if _id_of(public) != party_id:
        raise ValueError(party_id)
    return VerifyKey(public)


@functools.lru_cache(maxsize=limits.MAX_COORDINATORS)
def _box_for(party_id: str) -> SealedBox:  # type: ignore[type-arg]
    try:
        return SealedBox(_public_key(party_id).to_curve25519_public_key())
    except nacl.exceptions.CryptoError:
        raise BadMessage("nothing can be sealed to its key") from None
