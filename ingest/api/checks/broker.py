"""Refuses a RabbitMQ subscriber that could never be published to, or that is one of Fanpost's own queues."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

from aiormq import spec

from ingest.errors import Problem
from shared.addresses import literal_address
from shared.broker.own_queues import urls_at_risk
from shared.broker.urls import BrokerUrl
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import is_broker_url
from shared.settings import Settings

# These are the limits of pamqp, which encodes aiormq's frames.
_LONGEST_NAME_CHARS = 127
_LONGEST_HEADER_NAME_CHARS = 128


def broker_problems(
    settings: SubscriberSettings, stored: SubscriberSettings | None, server: Settings
) -> Iterator[Problem]:
    """A destination that stays as it was is not judged again."""
    if not (settings.url and is_broker_url(settings.url)):
        return
    yield from _header_problems(settings)
    if not stored or stored.destination != settings.destination:
        url = BrokerUrl.of(settings.url)
        yield from _url_problems(settings.url, url, settings)
        yield from _route_problems(url, settings, server)


def _url_problems(text: str, url: BrokerUrl, settings: SubscriberSettings) -> Iterator[Problem]:
    # Without a login, the client certificate is one. Or it is guest:guest, which RabbitMQ takes only over loopback.
    needs_no_login = (settings.tls and settings.tls.certificate) or _node(url)[0] == "localhost"
    if "?" in text or "#" in text:
        yield "url", "takes nothing after ? or #; use exchange, routingKey and tls, and write ? # as %3F %23"
    elif bool(url.user) != bool(url.password) or not (url.user or needs_no_login):
        yield "url", f"needs a user and a password, as in {url.scheme}://user:password@host/vhost"
    elif "%" in url.host and not literal_address(url.host):
        yield "url", "must not have a % in its host name"
    elif url.virtual_host != "/" and urlsplit(text).path[1:].endswith("/"):
        yield "url", "has a slash after its virtual host; remove it, or write it as %2F if it is part of the name"
    elif len(url.virtual_host) > _LONGEST_NAME_CHARS or not url.virtual_host.isprintable():
        yield "url", f"must have a virtual host of at most {_LONGEST_NAME_CHARS} printable characters"


def _route_problems(url: BrokerUrl, settings: SubscriberSettings, server: Settings) -> Iterator[Problem]:
    exchange, routing_key = settings.exchange, settings.routing_key
    if not (exchange or routing_key):
        yield "routingKey", "is required without an exchange; give the name of the queue"
    if exchange in ("amq.default", "(AMQP default)"):
        yield "exchange", "must be left out for the default exchange"
    elif exchange and not _can_be_encoded(exchange):
        yield "exchange", f"may have {_LONGEST_NAME_CHARS} characters: ASCII letters, digits, spaces and -_.:@#,/+"
    at_risk = urls_at_risk(server.amqp_url, url, exchange, routing_key)
    if any(_node(BrokerUrl.of(own)) == _node(url) for own in at_risk):
        yield (
            "exchange" if exchange else "routingKey",
            "leads into Fanpost's own queues; use another name or another virtual host",
        )


def _header_problems(settings: SubscriberSettings) -> Iterator[Problem]:
    for name in settings.headers:
        if name.lower() in ("cc", "bcc"):
            yield f"headers.{name}", "cannot add routing keys; bind the other queues to the exchange"
        elif len(name) > _LONGEST_HEADER_NAME_CHARS:
            yield f"headers.{name}", f"must have a name of at most {_LONGEST_HEADER_NAME_CHARS} characters"


def _can_be_encoded(exchange: str) -> bool:
    try:
        spec.Basic.Publish(exchange=exchange)
    except ValueError:
        return False
    return True


def _node(url: BrokerUrl) -> tuple[str, int]:
    """Returns the host and the port, with one spelling for the usual names of this machine."""
    host = str(literal_address(url.host) or url.host.removesuffix("."))
    return "localhost" if host in ("127.0.0.1", "::1") else host, url.port
