"""What is checked when a subscriber's certificate, key or OAuth2 credentials are saved."""

import subprocess
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from ingest.api.changes.subscriber import changed_subscriber
from ingest.errors import RequestError
from shared.model.credentials import Tls
from shared.model.subscriber import SubscriberChange
from shared.settings import Settings
from tests.destinations.http_peers import ca_of, client_pair

URL = "https://billing.example.com/hooks"
AUTH = {"type": "oauth2", "tokenUrl": "https://login.example.com/token", "clientId": "a", "clientSecret": "b"}
AUTHORITY = trustme.CA()
PAIR = client_pair(AUTHORITY.create_child_ca())
GOOD = PAIR | {"ca": ca_of(AUTHORITY)}
CERTIFICATE, KEY = PAIR.values()
EXPIRED = client_pair(AUTHORITY, not_after=datetime(2020, 1, 1, tzinfo=UTC))


def saved(old=None, **change):
    return changed_subscriber(old, "pipeline", SubscriberChange(**({} if old else {"url": URL}) | change), Settings())


def refusal(old=None, **change):
    with pytest.raises(RequestError) as error:
        saved(old, **change)
    return error.value.message


def with_passphrase(form):
    key = serialization.load_pem_private_key(KEY.encode(), None)
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.BestAvailableEncryption(b"pw")).decode()


def made_by_openssl(directory, options):
    command = f"openssl req -x509 -nodes -subj /CN=client -keyout key -out certificate {options}"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return {name: (directory / name).read_text() for name in PAIR}


PASTED = {
    "CRLF": lambda pem: pem.replace("\n", "\r\n"),
    "indented": lambda pem: "  " + pem.replace("\n", "\n\t  "),
    "escaped line breaks": lambda pem: pem.replace("\n", "\\r\\n"),
    "spaces for line breaks": lambda pem: pem.replace("\n", " "),
    "no line breaks": lambda pem: pem.replace("\n", ""),
    "quoted": lambda pem: f'"{pem}"',
    "a preamble": lambda pem: f"Bag Attributes\n    localKeyID: 01 00\nsubject=CN = my-client\n{pem}",
    "a BOM": lambda pem: f"\ufeff{pem}",
}


@pytest.mark.parametrize("paste", PASTED.values(), ids=PASTED)
def test_pasted_pem_is_stored_in_standard_form_and_is_no_change_when_sent_again(paste):
    pasted = {name: paste(pem) for name, pem in GOOD.items()}
    subscriber = saved(tls=pasted)
    assert subscriber.settings.tls == Tls(**GOOD)
    assert saved(subscriber, tls=pasted) == saved(subscriber, tls=pasted | {"key": "***"}) == subscriber


def test_a_chain_may_be_in_any_order_and_a_key_may_stand_beside_its_certificate():
    leaf, intermediate = (f"-----BEGIN{each}" for each in CERTIFICATE.split("-----BEGIN")[1:])
    assert saved(tls={"certificate": intermediate + leaf, "key": leaf + KEY}).settings.tls == Tls(**PAIR)


REFUSED = {
    "tls: is empty": {},
    "tls.certificate: is not PEM": PAIR | {"certificate": "/etc/client.pem"},
    "tls.key: is not PEM": PAIR | {"key": "client.key"},
    "tls.ca: is not PEM": {"ca": " "},
    "tls.certificate: is not whole PEM": PAIR | {"certificate": CERTIFICATE[:-40]},
    "tls.ca: is damaged PEM": {"ca": GOOD["ca"].replace("\nM", "\né", 1)},
    "tls.ca: holds a certificate that is damaged": {"ca": GOOD["ca"].replace("\nMII", "\nAAA", 1)},
    "tls.ca: holds no CERTIFICATE, but a PUBLIC KEY": {"ca": GOOD["ca"].replace("CERTIFICATE", "PUBLIC KEY")},
    "tls.key: holds no PRIVATE KEY, but a CERTIFICATE": PAIR | {"key": CERTIFICATE},
    "tls.key: holds more than one key": PAIR | {"key": KEY + EXPIRED["key"]},
    "tls.key: does not match the certificate": PAIR | {"key": EXPIRED["key"]},
    "tls.key: has a passphrase": PAIR | {"key": with_passphrase(serialization.PrivateFormat.PKCS8)},
    "tls.key: has a passphrase;": PAIR | {"key": with_passphrase(serialization.PrivateFormat.TraditionalOpenSSL)},
    "tls.key: is required": {"certificate": CERTIFICATE},
    "tls.certificate: is required": {"key": KEY},
    "tls.certificate: expired on 2020-01-01": EXPIRED,
    "tls.ca: expired on 2020-01-01": {"ca": EXPIRED["certificate"]},
    "tls.certificate: is not valid before 2999": client_pair(AUTHORITY, not_before=datetime(2999, 1, 1, tzinfo=UTC)),
    "tls.certificate: holds a private key": PAIR | {"certificate": CERTIFICATE + KEY},
    "tls.ca: holds a private key": {"ca": GOOD["ca"] + KEY.replace("\n", "\\n")},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_not_be_used_is_refused_with_its_field_and_cause(cause):
    message = refusal(tls=REFUSED[cause])
    assert (message[: len(cause)], KEY.splitlines()[1] in message) == (cause, False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-newkey rsa:2048", None),
        ("-newkey ed25519", None),
        ("-newkey rsa:1024", "tls.key: is too weak"),
        ("-newkey ec -pkeyopt ec_paramgen_curve:secp256k1", "tls.key: is too weak or of a kind that TLS does not use"),
        ("-newkey ed25519 -sha1 -CA ca.pem -CAkey ca.key", "tls.certificate: is signed with SHA-1"),
    ],
)
def test_a_pair_that_openssl_would_not_send_is_refused(tmp_path, options, cause):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    AUTHORITY.private_key_pem.write_to_path(tmp_path / "ca.key")
    tls = made_by_openssl(tmp_path, options)
    assert refusal(tls=tls).startswith(cause) if cause else saved(tls=tls).settings.tls == Tls(**tls)


def test_a_chain_that_libcurl_cannot_load_is_refused(tmp_path):
    chain = CERTIFICATE + made_by_openssl(tmp_path, "-newkey rsa:1024")["certificate"]
    assert refusal(tls=PAIR | {"certificate": chain}) == "tls.certificate: is refused by OpenSSL (ca key too small)"


def test_a_certificate_that_has_expired_since_it_was_saved_hinders_no_other_change():
    old = saved(tls=PAIR)
    old = replace(old, settings=old.settings.model_copy(update={"tls": Tls(**EXPIRED)}))
    pasted = {name: pem.replace("\n", "\r\n") for name, pem in EXPIRED.items()}
    assert saved(old, paused=True).settings.paused
    assert saved(old, tls=pasted | {"ca": GOOD["ca"]}).settings.tls == Tls(**EXPIRED, ca=GOOD["ca"])


def test_tls_needs_a_url_that_uses_it():
    plain = URL.replace("https", "http")
    assert refusal(url=plain, tls=GOOD).startswith("tls: has no effect without an https://")
    assert refusal(saved(url=plain, tls=GOOD, auth=AUTH), auth=None).startswith("tls: has no effect")


def test_oauth2_is_refused_beside_another_authorization():
    assert refusal(auth=AUTH, headers={"authoriZation": "Bearer a"}).startswith("auth: sets the Authorization header")
    assert refusal(saved(auth=AUTH), url=URL.replace("//", "//a:b@")).startswith("auth: sets the Authorization header")
