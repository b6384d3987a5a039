"""Amazon SNS signs some fields of its JSON envelope. One certificate signs for every account, so topics are listed."""

from __future__ import annotations

import re

import msgspec
from cryptography.hazmat.primitives.hashes import SHA1, SHA256, HashAlgorithm

from shared.providers.certificate import CertificatePreset, CertificateSignature
from shared.providers.json_fields import JsonFields, unambiguous_fields
from shared.providers.preset import Incoming, Preset, PresetError, Reply, SourceSettings
from shared.providers.signature import BodyField, Timestamp, from_base64, malformed_request, require_uncompressed

MAX_BODY_BYTES = 8 * 2**20
"""A message has at most 1 MiB, and JSON may write each of its bytes as six."""
_MAX_STRINGS = 50_000  # Enough for 10,000 attributes. Decoding far more fields would stall the event loop.

_DOMAINS = {
    "aws": "amazonaws.com",
    "aws-us-gov": "amazonaws.com",
    "aws-cn": "amazonaws.com.cn",
    "aws-eusc": "amazonaws.eu",
}
# The region is matched closely, because a host such as sns.s3-us-west-2.amazonaws.com is an S3 bucket, not SNS.
_REGION = r"[a-z]{2,4}(-[a-z]+){1,2}-\d+"
_TOPIC_ARN = re.compile(rf"arn:(?P<partition>{'|'.join(_DOMAINS)}):sns:(?P<region>{_REGION}):\d{{12}}:[\w-]+", re.ASCII)
_CERTIFICATE_PATH = re.compile(r"/[\w-]{1,200}\.pem", re.ASCII)
_CONFIRMATION_PATH = re.compile(r"/\?[!-~]+")

_ALGORITHMS: dict[str | None, HashAlgorithm] = {"1": SHA1(), "2": SHA256()}
_CONFIRMATION_FIELDS = ("Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type")
_SIGNED_FIELDS: dict[str | None, tuple[str, ...]] = {
    "Notification": ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"),
    "SubscriptionConfirmation": _CONFIRMATION_FIELDS,
    "UnsubscribeConfirmation": _CONFIRMATION_FIELDS,
}
_FIELDS_BY_HEADER = {
    "x-amz-sns-message-type": "Type",
    "x-amz-sns-message-id": "MessageId",
    "x-amz-sns-topic-arn": "TopicArn",
}


class _Envelope(msgspec.Struct):
    Type: str | None = None
    MessageId: str | None = None
    TopicArn: str | None = None
    Subject: str | None = None
    Message: str | None = None
    Timestamp: str | None = None
    Token: str | None = None
    SubscribeURL: str | None = None
    SignatureVersion: str | None = None
    Signature: str | None = None
    SigningCertURL: str | None = None


_ENVELOPE = JsonFields(_Envelope)


class Sns(CertificatePreset):
    name = "sns"
    title = "Amazon SNS"
    takes_secret = False
    required_settings = ("topics",)
    # The timestamp is the time of publishing. Retries take up to an hour, and a throttle policy may add to that.
    default_tolerance_s = 24 * 3600
    mismatch_message = "The body's Signature does not match its fields. Did a proxy change the body?"
    forwarded_headers = Preset.forwarded_headers | {*_FIELDS_BY_HEADER, "x-amz-sns-subscription-arn"}
    id_paths = ("MessageId",)
    event_paths = ("Type",)
    success_status = 200
    # Whoever has the subscription's ARN, from UnsubscribeURL or a header, can end the subscription.
    credential_pattern = re.compile(rb"(:sns:[\w-]{1,50}:\d{12}:[\w-]{1,256}:)([0-9a-f-]{36})")

    def __init__(self, source: SourceSettings) -> None:
        super().__init__(source)
        self._origins = {topic: _origin_of(topic) for topic in source.topics or ()}

    @classmethod
    def check_settings(cls, source: SourceSettings) -> None:
        for topic in source.topics or ():
            _origin_of(topic)

    def read_signature(self, incoming: Incoming) -> CertificateSignature:
        envelope = _read_envelope(incoming)
        if not (origin := self._origins.get(envelope.TopicArn or "")):
            raise PresetError(401, "topic_not_accepted", "The body's TopicArn is not among the pipeline's topics.")
        if not (certificate_url := _url_at(origin, _CERTIFICATE_PATH, envelope.SigningCertURL)):
            raise PresetError(
                401, "certificate_invalid", f"The body's SigningCertURL does not name a certificate at {origin}."
            )
        if not (algorithm := _ALGORITHMS.get(envelope.SignatureVersion)):
            raise _malformed("SignatureVersion", "1 or 2")
        text = _signed_text(envelope)
        try:
            signature = from_base64(envelope.Signature or "")
        except ValueError:
            raise _malformed("Signature", "base64") from None
        timestamp = Timestamp(BodyField("Timestamp"), envelope.Timestamp or "")
        _refuse_other_readings(incoming, envelope)
        confirmation_url = None
        if envelope.Type == "SubscriptionConfirmation":  # Following an UnsubscribeConfirmation would subscribe again.
            confirmation_url = _url_at(origin, _CONFIRMATION_PATH, envelope.SubscribeURL)
            if not confirmation_url:
                raise _malformed("SubscribeURL", f"a URL at {origin}")
        return CertificateSignature(certificate_url, signature, algorithm, (text,), timestamp, confirmation_url)

    def handshake(self, incoming: Incoming) -> Reply | None:
        # The header was verified to equal the body's Type, so a notification need not be parsed for this.
        if not incoming.is_post_or_put or incoming.headers.get("x-amz-sns-message-type") == "Notification":
            return None
        match self.identify(incoming.headers, incoming.body)[1]:
            case "SubscriptionConfirmation":
                return Reply(200, "text/plain", b"The subscription is confirmed.")
            case "UnsubscribeConfirmation":
                return Reply(200, "text/plain", b"The subscription has ended.")
        return None


def _origin_of(topic: str) -> str:
    """Returns SNS's endpoint in the topic's region, which is the only one that the topic's messages may name."""
    if not (arn := _TOPIC_ARN.fullmatch(topic)):
        raise ValueError(
            "each of topics must be the whole ARN of a standard topic, such as "
            "arn:aws:sns:us-east-1:123456789012:orders, and not a subscription's ARN or a pattern"
        )
    return f"https://sns.{arn['region']}.{_DOMAINS[arn['partition']]}"


def _url_at(origin: str, path: re.Pattern[str], url: str | None) -> str | None:
    return url if url and url.startswith(origin) and path.fullmatch(url, len(origin)) else None


def _read_envelope(incoming: Incoming) -> _Envelope:
    if incoming.headers.get("x-amz-sns-rawdelivery", "").lower() == "true":
        raise PresetError(
            401,
            "signature_missing",
            "Raw message delivery carries no signature. Turn it off on the subscription, "
            "and unwrap the message in the pipeline with parse_json(body.Message).",
        )
    require_uncompressed(incoming)
    if len(body := incoming.body) > MAX_BODY_BYTES:
        raise malformed_request(f"No SNS message is larger than {MAX_BODY_BYTES} bytes.")
    if body.count(b'"') - body.count(rb"\"") > 2 * _MAX_STRINGS:
        raise _malformed("strings", f"at most {_MAX_STRINGS} in number")
    if not (envelope := _ENVELOPE.read(body)).Signature:
        raise PresetError(401, "signature_missing", "The body is not an SNS message in JSON with a Signature.")
    return envelope


def _signed_text(envelope: _Envelope) -> bytes:
    if not (names := _SIGNED_FIELDS.get(envelope.Type)):
        raise _malformed("Type", "Notification, SubscriptionConfirmation or UnsubscribeConfirmation")
    lines = []
    for name in names:
        if (value := getattr(envelope, name)) is None:
            if name == "Subject":
                continue
            raise _malformed(name, "present")
        # Line breaks part the signed fields, so one in a second field would let text move between the two.
        if name != "Message" and "\n" in value:
            raise _malformed(name, "one line")
        lines += [name, value]
    return "\n".join([*lines, ""]).encode()


def _refuse_other_readings(incoming: Incoming, envelope: _Envelope) -> None:
    """The request is passed on as it came, so a subscriber must find in it only the values that were verified."""
    for header, name in _FIELDS_BY_HEADER.items():
        if incoming.headers.get(header) not in (None, getattr(envelope, name)):
            raise _malformed(name, f"equal to the {header} header")
    try:
        fields = unambiguous_fields(incoming.body, _Envelope.__struct_fields__)
    except (ValueError, RecursionError):
        raise malformed_request("The body is not valid JSON in UTF-8.") from None
    if fields is None:
        raise _malformed("fields", "given once each, and spelt as SNS spells them")


def _malformed(field: str, expected: str) -> PresetError:
    return malformed_request(f"The body's {field} must be {expected}.")
