"""Whom the node listens to and sends to, and how."""

import re
import ssl
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from kneeml.errors import KneemlError

TITLE = "KNEEML"
_AE_TITLE = r"([!-\[\]-~][ -\[\]-~]{0,15})"
Address = IPv4Address | IPv6Address


class Network:
    def __init__(
        self, host: str, port: int, send_to: str, allow: Sequence[str], *tls: Path | None
    ) -> None:
        """`tls` are the certificate, its key and the authority, or none of them."""
        match = re.fullmatch(rf"{_AE_TITLE}@\[?([\w.:-]+?)\]?:(\d{{1,5}})", send_to)
        if not match or not 0 < int(match[3]) < 2**16:
            raise KneemlError(f"--send-to {send_to}: give AET@HOST:PORT, as in PACS@10.0.0.5:104.")
        self.archive = match[1], match[2], int(match[3])
        self.host, self.port = "127.0.0.1" if host == "localhost" else host, port
        self._callers = set(map(_caller, allow))
        if not _address(self.host, "--host").is_loopback and not allow:
            raise KneemlError(
                f"--host {host} can be reached from other machines. Name each caller with "
                "--allow AET@ADDRESS."
            )
        self.tls_server = _context(ssl.Purpose.CLIENT_AUTH, *tls) if any(tls) else None
        self.tls_client = _context(ssl.Purpose.SERVER_AUTH, *tls) if any(tls) else None

    def allows(self, title: str, address: str) -> bool:
        """With no caller named, it listens on loopback alone, to anyone."""
        return not self._callers or (title.strip(), ip_address(address)) in self._callers


def _caller(text: str) -> tuple[str, Address]:
    if not (match := re.fullmatch(rf"{_AE_TITLE}@([^@]+)", text)):
        raise KneemlError(f"--allow {text}: give AET@ADDRESS, as in PACS@10.0.0.5.")
    return match[1].strip(), _address(match[2], "--allow")


def _address(text: str, option: str) -> Address:
    try:
        return ip_address(text)
    except ValueError:
        raise KneemlError(f"{option}: {text} is no IP address. Give one in numbers.") from None


def _context(
    purpose: ssl.Purpose, certificate: Path | None, key: Path | None, authority: Path | None
) -> ssl.SSLContext:
    """Each side must show a certificate that the authority has signed."""
    if not (certificate and key and authority):
        raise KneemlError("TLS needs all of --tls-cert, --tls-key and --tls-ca.")
    try:
        context = ssl.create_default_context(purpose, cafile=authority)
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise KneemlError(
            f"{certificate}, {key} and {authority} cannot be used for TLS: {error.strerror}. "
            "Give PEM files, with the key that belongs to the certificate."
        ) from None
    context.verify_mode = ssl.CERT_REQUIRED
    return context
