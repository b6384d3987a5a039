"""Gitea signs its JSON, also when it sends that as the field `payload` of a form."""

from __future__ import annotations

from dataclasses import replace

from shared.providers.form_fields import MAX_FORM_BYTES, form_pairs
from shared.providers.hmac_preset import HmacPreset
from shared.providers.preset import Incoming
from shared.providers.scheme import Scheme
from shared.providers.signature import mismatch, required


class Gitea(HmacPreset):
    name = "gitea"
    title = "Gitea"
    scheme = Scheme("X-Gitea-Signature")
    other_credentials = ("x-gogs-signature", "x-hub-signature", "x-hub-signature-256")
    id_headers = ("x-gitea-delivery",)
    event_headers = ("x-gitea-event",)
    passed_on = ("x-gitea-event-type",)

    def verify(self, incoming: Incoming) -> None:
        required(incoming.headers, self.scheme.header)
        super().verify(self._as_signed(incoming))

    def sign(self, request: Incoming, secret: str) -> dict[str, str] | None:
        return super().sign(self._as_signed(request), secret)

    def _as_signed(self, incoming: Incoming) -> Incoming:
        if incoming.body.startswith(b"payload="):
            # Latin-1 keeps each byte.
            match form_pairs(incoming.body, "latin-1"):
                case [(_, payload)]:
                    incoming = replace(incoming, body=payload.encode("latin-1"))
                case _:
                    hint = f"A form may have only the field payload, and {MAX_FORM_BYTES} bytes. Choose JSON in Gitea."
                    raise mismatch(self.scheme.header, hint)
        return incoming
