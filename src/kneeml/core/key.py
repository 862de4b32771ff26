"""The secret that turns an id into a code, for places that must name no patient."""

import hashlib
import hmac
from dataclasses import dataclass, field


def plain_hash(text: str) -> str:
    """Anyone can reverse this for a short id, so it is never stored outside the data."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @property
    def id(self) -> str:
        """It tells keys apart, and says nothing of the secret."""
        return self.code_of_hash("key")[:8]

    def code(self, text: str) -> str:
        return self.code_of_hash(plain_hash(text))

    def code_of_hash(self, hashed: str) -> str:
        """Keying the hash lets a list of plain hashes become codes without knowing their ids."""
        return hmac.digest(self.secret, hashed.encode(), "sha256").hex()[:20]
