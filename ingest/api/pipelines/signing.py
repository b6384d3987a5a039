"""/pipelines/{id}/sign"""

from __future__ import annotations

import time
from base64 import b64decode
from functools import partial

from multidict import CIMultiDict

from ingest.access.audit_events import pipeline_event
from ingest.access.caller import ADMIN
from ingest.api.endpoint import Audited, Endpoints
from ingest.api.lookup import get_pipeline, require_readable
from ingest.api.results import Done
from ingest.errors import RequestError, invalid_field
from shared.ids import new_id
from shared.model.signing import Signature, WebhookToSign
from shared.model.source import Source
from shared.providers import SIGNABLE, Incoming, PresetError, preset_for
from shared.providers.signer import ProviderSigner

endpoints = Endpoints()


@endpoints.audited("POST", "/pipelines/{id}/sign", ADMIN, Signature, body=WebhookToSign)
async def sign_webhook(call: Audited, given: WebhookToSign) -> Done:
    """Sign a webhook as the pipeline's provider would. No stored secret is revealed, and nothing is sent."""
    pipeline = await get_pipeline(call.db, call.id, subscribers=False)
    require_readable(pipeline)
    source, url = pipeline.settings.source, f"{call.services.settings.base_url}/webhooks/{pipeline.token}"
    headers = await call.services.bodies.in_thread(partial(_headers, source, given, url)) if source else {}
    return Done(Signature(headers=headers), [pipeline_event("pipeline.sign", pipeline)])


def _headers(source: Source, given: WebhookToSign, url: str) -> dict[str, str]:
    preset = preset_for(source)
    if not (secret := given.secret or next(reversed(source.secrets), None)):
        raise _cannot_sign(preset.title)
    if preset.sends_secret(secret) and not given.secret:
        raise invalid_field("secret", f"is required, because {preset.title} sends the secret itself, which is hidden")
    try:
        body = b64decode(given.body, validate=True)
    except ValueError:
        raise invalid_field("body", "must be base64") from None
    try:
        preset.check_secret(secret)
    except ValueError as error:
        raise invalid_field("secret", str(error).removeprefix("secret ")) from None
    if signable := SIGNABLE.get(source.provider):
        signed = ProviderSigner(signable, secret).signed(given.headers, body, new_id(), time.time())
        return {name: value for name, value in signed.items() if given.headers.get(name) != value}
    try:
        headers = preset.sign(Incoming("POST", url, CIMultiDict(given.headers), {}, body, time.time()), secret)
    except PresetError as error:
        raise RequestError(400, "invalid_request", error.message) from None
    if headers is None:
        raise _cannot_sign(preset.title)
    return headers


def _cannot_sign(title: str) -> RequestError:
    message = f"Fanpost cannot sign as {title}, which uses a private key or puts its proof into the body."
    return RequestError(409, "cannot_sign", message)
