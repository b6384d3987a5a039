"""Refuses certificates and keys that could not be used, and brings the others into standard form."""

from __future__ import annotations

import re
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from ingest.api.checks.pem import on_one_line, read_blocks
from ingest.errors import invalid_field
from shared.model.credentials import Tls
from shared.model.subscriber import SubscriberSettings

_KEY_LABELS = ("PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY", "DSA PRIVATE KEY")
_TLS_CURVES = ("secp256r1", "secp384r1", "secp521r1")
_LEAST_RSA_BITS = 2048
_CLOCK_SKEW = timedelta(hours=1)
_OPENSSL_REASON = re.compile(r"error:[0-9A-F]+:[^:]*:[^:]*:([a-z ]+)")


def checked_tls(settings: SubscriberSettings, stored: SubscriberSettings | None, within: str) -> SubscriberSettings:
    """Returns the settings to store.

    What stays as it was is not judged again, so that a subscriber whose certificate has expired can still be paused.
    """
    if not (tls := settings.tls):
        return settings
    old, field = (stored and stored.tls) or Tls(), f"{within}tls"
    if tls == Tls():
        raise invalid_field(field, "is empty; give certificate and key, or ca, or set it to null")
    urls = (settings.url or "", settings.auth.token_url if settings.auth else "")
    if not any(url.lower().startswith(("https://", "amqps://")) for url in urls):
        raise invalid_field(field, "has no effect without an https:// or amqps:// URL; change the URL, or remove it")
    certificate, key, ca = tls.certificate, tls.key, tls.ca
    if (certificate, key) != (old.certificate, old.key):
        certificate, key = _checked_pair(certificate, key, old, field)
    if ca and ca != old.ca:
        with _as_problem_of(f"{field}.ca"):
            authorities = _certificates(ca)
            if (ca := _pem_of(authorities)) != old.ca:  # A bundle may hold expired authorities beside good ones.
                _require_unexpired(max(authorities, key=lambda each: each.not_valid_after_utc))
    return settings.model_copy(update={"tls": Tls(certificate=certificate, key=key, ca=ca)})


@contextmanager
def _as_problem_of(field: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise invalid_field(field, str(error)) from None


def _checked_pair(certificate: str | None, key: str | None, old: Tls, field: str) -> tuple[str | None, str | None]:
    if not certificate:
        if key:
            raise invalid_field(f"{field}.certificate", "is required with a key")
        return None, None
    with _as_problem_of(f"{field}.certificate"):
        chain = _certificates(certificate)
    with _as_problem_of(f"{field}.key"):
        if not key:
            raise ValueError("is required with a certificate")
        key, public_key = _private_key(key)
        chain.sort(key=lambda each: each.public_key() != public_key)  # OpenSSL expects the key's certificate first.
        if chain[0].public_key() != public_key:
            raise ValueError("does not match the certificate")
    if ((certificate := _pem_of(chain)), key) != (old.certificate, old.key):
        with _as_problem_of(f"{field}.certificate"):
            _require_unexpired(chain[0])
            if chain[0].not_valid_before_utc > datetime.now(UTC) + _CLOCK_SKEW:
                raise ValueError(f"is not valid before {chain[0].not_valid_before_utc:%Y-%m-%d %H:%M} UTC")
            if any(map(_is_weakly_signed, chain)):
                raise ValueError("is signed with SHA-1 or MD5, which OpenSSL refuses; have it issued with SHA-256")
            _require_loadable(certificate, key)
    return certificate, key


def _certificates(text: str) -> list[x509.Certificate]:
    if "PRIVATE KEY" in on_one_line(text):
        raise ValueError("holds a private key, and every viewer can read this field; give the key only as key")
    blocks = read_blocks(text)
    try:
        found = [x509.load_der_x509_certificate(each.der) for each in blocks if each.label == "CERTIFICATE"]
        for each in found:
            each.public_key()  # It is parsed only now.
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        raise ValueError("holds a certificate that is damaged, or of an unknown kind") from None
    if not found:
        raise ValueError(f"holds no CERTIFICATE, but a {blocks[0].label}")
    return found


def _pem_of(certificates: list[x509.Certificate]) -> str:
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)


def _require_unexpired(certificate: x509.Certificate) -> None:
    if certificate.not_valid_after_utc < datetime.now(UTC):
        raise ValueError(f"expired on {certificate.not_valid_after_utc:%Y-%m-%d at %H:%M} UTC")


@lru_cache(16)  # Checking an RSA key is slow, and a pipeline's subscribers often share one.
def _private_key(text: str) -> tuple[str, PublicKeyTypes]:
    """Returns the key in standard form, and its public key."""
    if re.search("BEGIN ENCRYPTED|Proc-Type: ?4,ENCRYPTED", on_one_line(text)):
        raise ValueError("has a passphrase; `openssl pkey -in FILE` prints the key without it")
    blocks = read_blocks(text)
    keys = [str(each) for each in blocks if each.label in _KEY_LABELS]
    if len(keys) != 1:
        raise ValueError("holds more than one key" if keys else f"holds no PRIVATE KEY, but a {blocks[0].label}")
    try:
        public_key = load_pem_private_key(keys[0].encode(), None).public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("holds a key that is damaged, or of an unknown kind") from None
    if not _suits_tls(public_key):
        raise ValueError(
            f"is too weak or of a kind that TLS does not use; take RSA of at least {_LEAST_RSA_BITS} bits, "
            "P-256, P-384, P-521, Ed25519 or Ed448"
        )
    return keys[0], public_key


def _suits_tls(key: PublicKeyTypes) -> bool:
    if isinstance(key, rsa.RSAPublicKey):
        return key.key_size >= _LEAST_RSA_BITS
    if isinstance(key, ec.EllipticCurvePublicKey):
        return key.curve.name in _TLS_CURVES
    return isinstance(key, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey)


def _is_weakly_signed(certificate: x509.Certificate) -> bool:
    """Only some versions of OpenSSL notice this when they load it. None judges a self-signed certificate's digest."""
    with suppress(UnsupportedAlgorithm):
        is_weak = isinstance(certificate.signature_hash_algorithm, hashes.SHA1 | hashes.MD5)
        return is_weak and certificate.issuer != certificate.subject
    return False


def _require_loadable(certificate: str, key: str) -> None:
    """Has libcurl load the pair as a notifier will, since its OpenSSL also judges the chain's other keys.

    libcurl loads a pair only once it is connected. It is given a socket pair that is shut, so nothing is dialled.
    """
    import pycurl  # Ingest needs libcurl for nothing else.

    ours, theirs = socket.socketpair()
    curl = pycurl.Curl()
    options: dict[int, object] = {
        pycurl.URL: "https://127.0.0.1",
        pycurl.PROXY: "",
        pycurl.NOSIGNAL: 1,
        pycurl.TIMEOUT: 5,
        pycurl.OPENSOCKETFUNCTION: lambda *_: ours,
        pycurl.SOCKOPTFUNCTION: lambda *_: pycurl.SOCKOPT_ALREADY_CONNECTED,
        pycurl.CAINFO_BLOB: certificate.encode(),  # It saves reading the system's store.
        pycurl.SSLCERT_BLOB: certificate.encode(),
        pycurl.SSLKEY_BLOB: key.encode(),
    }
    with ours, theirs, closing(curl):
        theirs.shutdown(socket.SHUT_WR)
        for option, value in options.items():
            curl.setopt(option, value)
        try:
            curl.perform()
        except pycurl.error as error:
            if error.args[0] in (pycurl.E_SSL_CERTPROBLEM, pycurl.E_BAD_FUNCTION_ARGUMENT):
                reason = _OPENSSL_REASON.search(str(error.args[-1]))
                raise ValueError(f"is refused by OpenSSL ({reason[1] if reason else 'it cannot load it'})") from None
