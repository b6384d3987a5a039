"""What a check found, and the checks that need only the API. `status` and `doctor` share them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from fanpost.client.api import Client, Record, Response, ServerUnavailable
from fanpost.client.calling_key import CallingKey
from fanpost.terminal import counted, local_time
from fanpost.views.labels import label
from fanpost.views.pipelines import FAULTS
from shared.enums import ROLE_NAMES

_STALE_AFTER_S = 30  # The server reuses a count of the backlog for up to 20 s.
_MOST_NAMED = 5
_REMEDIES = {
    "broker_down": ("broker", "Start it, or correct ingest's FANPOST_AMQP_URL."),
    "no_splitter": ("roles", "Start `fanpost splitter`."),
    "no_notifier": ("roles", "Start `fanpost notifier`."),
}
_EVERY_ROLE_RUNS = "Every role is running."


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """For a warning or a failure, the message names the fix."""


def examine(client: Client, minutes: int) -> tuple[Response | None, list[Finding]]:
    """Returns the overview, unless the database is away, and all that the API tells of trouble, the gravest first."""
    readiness = list(check_readiness(client))
    try:
        overview = client.get("/overview", minutes=minutes)
    except ServerUnavailable as error:
        failures = [each for each in readiness if each.status == "failed"]
        return None, [*failures, Finding("api", "failed", f"There are no figures. {error.message}")]
    # The overview's problems say what a failure of readiness says, and also what it means for webhooks.
    passed = [each for each in readiness if each.status == "ok"]
    return overview, [*passed, *check_overview(overview.data, client.now())]


def check_overview(overview: Record, now: datetime) -> Iterator[Finding]:
    problems = [(each["message"], *_REMEDIES.get(each["code"], ("api", ""))) for each in overview["problems"]]
    for message, check, remedy in problems:
        yield Finding(check, "failed", f"{message} {remedy}".strip())
    if all(check != "roles" for _, check, _ in problems):
        yield Finding("roles", "ok", _EVERY_ROLE_RUNS)
    age_s = (now - datetime.fromisoformat(overview["backlog"]["countedAt"])).total_seconds()
    if age_s > _STALE_AFTER_S:
        yield Finding("figures", "warning", f"The backlog was counted {age_s:,.0f} s ago: check PostgreSQL's load.")
    caveat = CallingKey.of(overview).caveat("viewer")
    troubled = [_subscriber_trouble(group) for group in overview["trouble"] if group["status"] != "paused"]
    yield from _first_warnings("subscribers", troubled, caveat)
    yield from _first_warnings("pipelines", [_pipeline_trouble(each) for each in overview["failingPipelines"]], caveat)


def _subscriber_trouble(group: Record) -> str:
    status, first = group["status"], group["subscribers"][0]
    cause = f" ({group['cause']})" if group["cause"] else ""
    if group["count"] > 1:
        who = counted(group["count"], "subscriber")
        return f"{who} are {status}{cause}. See `fanpost subscribers list --status {status}`."
    return f"{label(first['name'], first['url'])} is {status}{cause}. See `fanpost subscribers show {first['id']}`."


def _pipeline_trouble(pipeline: Record) -> str:
    what = f"{FAULTS[pipeline['fault']]} since {local_time(pipeline['since'])} ({pipeline['lastError']})"
    command = f"jobs show {pipeline['lastJobId']}" if pipeline["lastJobId"] else f"pipelines show {pipeline['id']}"
    return f"{pipeline['name']}: {what}. See `fanpost {command}`."


def _first_warnings(check: str, messages: list[str], caveat: str) -> Iterator[Finding]:
    for message in messages[:_MOST_NAMED]:
        yield Finding(check, "warning", message + caveat)
    if messages[_MOST_NAMED:]:
        yield Finding(
            check, "warning", f"More {check} are in trouble. See `fanpost {check} list --sort status`.{caveat}"
        )


def check_readiness(client: Client) -> Iterator[Finding]:
    response = client.request("GET", "/ready")
    if "database" not in response.fields:
        raise client.failure_of(response)
    services = {"database": ("PostgreSQL", "FANPOST_DATABASE_URL"), "broker": ("RabbitMQ", "FANPOST_AMQP_URL")}
    for field, (name, setting) in services.items():
        if response.fields[field] != "up":
            yield Finding("api", "failed", f"Ingest cannot reach {name}: start it, or correct ingest's {setting}.")
    if response.status == 200 and all(response.fields[field] == "up" for field in services):
        yield Finding("api", "ok", f"{client.url} is ready, and reaches PostgreSQL and RabbitMQ.")


def check_roles(running: Collection[str]) -> Iterator[Finding]:
    missing = [role for role in ROLE_NAMES if role not in running]
    for role in missing:
        yield Finding("roles", "failed", f"No {role} is running: start `fanpost {role}`.")
    if not missing:
        yield Finding("roles", "ok", _EVERY_ROLE_RUNS)
