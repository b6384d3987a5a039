"""How the system, a pipeline and a subscriber are doing, laid out for people."""

from __future__ import annotations

from collections import Counter

from fanpost.client.api import Client, Record
from fanpost.client.calling_key import CallingKey
from fanpost.terminal import counted, facts, heading, local_time, table
from fanpost.views.jobs import DELIVERY_COLUMNS, delivery_cells, waiting_facts
from shared.bounds import MOST_COUNTED
from shared.enums import ROLE_NAMES


def overview(shown: Record, minutes: int) -> None:
    total, backlog = shown["total"], shown["backlog"]
    roles = Counter(each["role"] for each in shown["replicas"])
    failed = counted(total["failed"], "failed attempt")
    facts(
        {
            "Key": _unless_unlimited(CallingKey.of(shown)),
            "Replicas": ", ".join(f"{roles[role]} {role}" for role in ROLE_NAMES),
            f"Last {minutes} min": f"{total['accepted']:,} accepted, {total['delivered']:,} delivered, {failed}",
            "Latency": _quantiles(total["latencyP50Ms"], total["latencyP95Ms"]),
            "Pending jobs": f"{backlog['pendingJobs']:,}",
            "Deliveries": ", ".join(
                f"{backlog[state]:,} {state}" for state in ("queued", "sending", "retrying", "held")
            ),
            "Oldest open job": _oldest(backlog),
        }
    )
    for group in shown["trouble"]:
        heading(": ".join(filter(None, (f"{counted(group['count'], 'subscriber')} {group['status']}", group["cause"]))))
        table(
            ("ID", "SINCE", "NAME", "URL"),
            [(each["id"], local_time(each["since"]), each["name"], each["url"]) for each in group["subscribers"]],
        )


def _unless_unlimited(key: CallingKey) -> str | None:
    limits = []
    if key.pipeline_ids is not None:
        limits.append(f"limited to {counted(len(key.pipeline_ids), 'pipeline')}")
    if key.expires_at:
        limits.append(f"expires at {local_time(key.expires_at)}")
    return f"{key.name} ({', '.join([key.role, *limits])})" if limits or key.role != "admin" else None


def pipeline_activity(pipeline: Record, activity: Record, latest: dict[str, Record], minutes: int) -> None:
    """`latest` has the latest request of each kind that made no job."""
    refusal, handshake = latest.get("refusal"), latest.get("handshake")
    total, failures = activity["total"], pipeline["health"]["actions"]
    figures = (
        f"{total['accepted']:,} accepted",
        f"{activity['refused']:,} refused",
        counted(total["failedActions"], "failed action"),
        counted(total["failedDeliveries"], "failed delivery"),
    )
    heading("Traffic")
    facts(
        {
            f"Last {minutes} min": ", ".join(figures),
            "Last accepted": local_time(activity["lastAcceptedAt"]) or "never",
            "Last refused": refusal and f"{local_time(refusal['rejectedAt'])}: {refusal['message']}",
            "Last handshake": handshake
            and f"{local_time(handshake['rejectedAt'])}: answered with {handshake['status']}",
            "Last failed job": failures and failures["lastJobId"],
            "Waiting": open_work(activity["backlog"], activity["pendingJobs"]),
        }
    )


def subscriber_activity(client: Client, subscriber: Record, activity: Record, recent_jobs: list[Record]) -> None:
    health, attempts = subscriber["health"], activity["attempts"]
    heading("Health")
    facts(
        {
            "Last success": local_time(health["lastSuccessAt"]) or "none",
            "Last failure": health["lastFailureAt"] and f"{local_time(health['lastFailureAt'])}: {health['lastError']}",
            "Success rate": f"{activity['successRate']:.1%} of {counted(attempts, 'attempt')}" if attempts else None,
            "Latency": _quantiles(activity["durationP50Ms"], activity["durationP95Ms"]),
        }
    )
    if activity["backlog"]:
        heading(f"{open_work(activity['backlog'])}, {activity['retrying']:,} retrying")
        command = "subscribers resume" if subscriber["paused"] else "retry --subscriber"
        facts(
            {
                "Oldest job": _oldest(activity),
                **waiting_facts(activity["waiting"]),
                "To send now": f"fanpost {command} {subscriber['id']}{client.calling_key.caveat('operator', '  # ')}",
            }
        )
    if recent_jobs:
        heading("Recent deliveries")
        rows = [
            (each["id"], local_time(each["createdAt"]), each["eventType"], *delivery_cells(each.get("delivery")))
            for each in recent_jobs
        ]
        table(("JOB", "ACCEPTED", "EVENT", *DELIVERY_COLUMNS), rows)


def open_work(deliveries: int, pending_jobs: int = 0) -> str:
    text = counted(deliveries, "open delivery")
    if pending_jobs:
        text += f" and {counted(pending_jobs, 'pending job')}"
    return f"at least {text}" if max(deliveries, pending_jobs) >= MOST_COUNTED else text


def _quantiles(p50_ms: float | None, p95_ms: float | None) -> str | None:
    return None if p50_ms is None else f"p50 {p50_ms:,.0f} ms, p95 {p95_ms:,.0f} ms"


def _oldest(backlog: Record) -> str | None:
    return f"{backlog['oldestJobId']}, {local_time(backlog['oldestAt'])}" if backlog["oldestAt"] else None
