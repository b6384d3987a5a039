"""Declares every exchange and queue."""

from __future__ import annotations

from typing import Any

from aiormq.abc import AbstractChannel

from shared.enums import RoleName

JOBS = "jobs"
NOTIFICATIONS = "notifications"
DEAD = "dead"
PULLS = "pulls"
"""A fanout exchange. It tells the ingest replicas on which a pull waits that there may be deliveries for it."""

INSTALLATION = "fanpost.installation"
"""An exchange that routes nothing. It records which database's work is in the virtual host."""
CONSUMED_BY: dict[str, RoleName] = {JOBS: "splitter", NOTIFICATIONS: "notifier"}
"""Each replica of the role has one consumer on the queue."""
EXCHANGES = {JOBS: "direct", PULLS: "fanout"}

ORDINARY_QUEUE = 0
BURST_QUEUES = range(1, 9)
DELIVERY_QUEUES = (NOTIFICATIONS, *(f"{NOTIFICATIONS}.burst.{number}" for number in BURST_QUEUES))
"""The queues that notifiers consume. A delivery's row names one by its place here."""

# Each delay queue has one TTL, because only the message at a queue's head expires. A longer wait passes through several
# delay queues.
DELAY_QUEUES_MS = {
    f"retry.{ms}ms" if ms < 1000 else f"retry.{ms // 1000}s": ms for ms in (100, 400, *(1000 * 2**n for n in range(13)))
}

# RabbitMQ 4.0 drops a message after 20 redeliveries, and a consumer's crash counts against all that it prefetched.
# The limit is a large number and not -1 (no limit), because with -1 RabbitMQ 3.10 drops a message at once.
_QUORUM: dict[str, Any] = {"x-queue-type": "quorum", "x-delivery-limit": 1_000_000}


def _dead_lettering_into(queue: str) -> dict[str, Any]:
    return _QUORUM | {
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": queue,
        "x-dead-letter-strategy": "at-least-once",
        "x-overflow": "reject-publish",  # Without it, the strategy silently becomes at-most-once.
    }


# A dead-letter target is declared before the queues that use it, because an unroutable dead letter stalls its queue.
QUEUES: dict[str, dict[str, Any]] = {
    DEAD: _QUORUM,
    JOBS: _dead_lettering_into(DEAD),
    **dict.fromkeys(DELIVERY_QUEUES, _dead_lettering_into(DEAD)),
    **{name: _dead_lettering_into(NOTIFICATIONS) | {"x-message-ttl": ms} for name, ms in DELAY_QUEUES_MS.items()},
}


def delay_queue_for(wait_s: float) -> str:
    """Returns the delay queue with the longest TTL that fits in the wait, or else the one with the shortest TTL."""
    return next(
        (name for name, ms in reversed(DELAY_QUEUES_MS.items()) if ms <= wait_s * 1000), next(iter(DELAY_QUEUES_MS))
    )


async def declare_queue(channel: AbstractChannel, name: str) -> None:
    await channel.queue_declare(name, durable=True, arguments=QUEUES[name])


async def declare_exchange(channel: AbstractChannel, name: str) -> None:
    await channel.exchange_declare(name, exchange_type=EXCHANGES[name], durable=True)


async def declare(channel: AbstractChannel) -> None:
    for name in QUEUES:
        await declare_queue(channel, name)
    for name in EXCHANGES:
        await declare_exchange(channel, name)
    await channel.queue_bind(JOBS, JOBS, JOBS)


async def declare_installation(channel: AbstractChannel, installation: str) -> None:
    """Fails if another installation has declared it, since RabbitMQ compares an exchange's `alternate-exchange`."""
    arguments: dict[str, Any] = {"alternate-exchange": f"{INSTALLATION}.{installation}"}
    await channel.exchange_declare(
        INSTALLATION, exchange_type="fanout", durable=True, internal=True, arguments=arguments
    )


async def declare_pulls_queue(channel: AbstractChannel, unique_id: str) -> str:
    """The queue lasts as long as the connection, and drops its oldest messages if nobody reads them."""
    name = f"{PULLS}.{unique_id}"
    await channel.queue_declare(name, exclusive=True, arguments={"x-queue-type": "classic", "x-max-length": 1000})
    await channel.queue_bind(name, PULLS)
    return name
