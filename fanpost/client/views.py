"""The API's answers, laid out for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import click

from fanpost.client.api import Answer, Record
from fanpost.client.terminal import block, coloured, counted, facts, heading, local_time, note, one_line, say, table
from shared.body.values import dump, parse

ROLES = ("ingest", "splitter", "notifier")
_ANSWER_CHARS = 200


def pipelines(answer: Answer) -> None:
    rows = [
        (
            each["id"],
            each["name"],
            each["source"] and each["source"]["provider"],
            ", ".join(action["type"] for action in each["actions"]),
            _tally([subscriber["status"] for subscriber in each["subscribers"]]),
        )
        for each in answer.data
    ]
    empty = "No pipelines. Create one with `fanpost pipelines create NAME --to URL`."
    _listing(answer, ("ID", "NAME", "PROVIDER", "ACTIONS", "SUBSCRIBERS"), rows, empty)


def pipeline(answer: Answer) -> None:
    from shared.model.base import HIDDEN

    shown = answer.data
    facts(
        {
            "Name": shown["name"],
            "Id": shown["id"],
            "Source URL": shown["sourceUrl"],
            "Source": _settings(shown["source"]),
            **{f"Action {n}": f"{each['type']} {dump(each['config'])}" for n, each in enumerate(shown["actions"], 1)},
            "Retry": _settings(shown["retry"]),
            "Forwards": ", ".join(shown["forwardHeaders"]),
            "Alerts": "enter this pipeline" if shown["alerts"] else None,
            "Created": local_time(shown["createdAt"]),
        }
    )
    if not shown["subscribers"]:
        note("It has no subscribers. Add one with `fanpost subscribers add PIPELINE URL`.")
        return
    heading("Subscribers")
    table(("ID", "STATUS", "URL"), [(each["id"], each["status"], each["url"]) for each in shown["subscribers"]])
    if new := [each for each in shown["subscribers"] if each["secret"] != HIDDEN]:
        heading("Signing secrets")
        facts({each["id"]: each["secret"] for each in new})


def rejections(answer: Answer) -> None:
    rows = [
        (local_time(each["rejectedAt"]), each["status"], each["remoteAddress"], each["message"]) for each in answer.data
    ]
    _listing(answer, ("TIME", "STATUS", "FROM", "CAUSE"), rows, "This pipeline has refused nothing.")


def trial(answer: Answer) -> None:
    shown = answer.data
    facts({"Status": shown["status"], "Error": shown["error"]})
    if shown["status"] == "completed":
        heading("Result")
        block(answer.exact("result"))
        heading(f"Would go to {counted(len(shown['subscribers']), 'subscriber')}")
        for each in shown["subscribers"]:
            say(each["url"])


def subscribers(answer: Answer) -> None:
    rows = [(each["id"], each["status"], each["pipelineName"], each["backlog"], each["url"]) for each in answer.data]
    empty = "No subscribers. Add one with `fanpost subscribers add PIPELINE URL`."
    _listing(answer, ("ID", "STATUS", "PIPELINE", "BACKLOG", "URL"), rows, empty)


def subscriber(answer: Answer) -> None:
    shown = answer.data
    facts(
        {
            "URL": shown["url"],
            "Id": shown["id"],
            "Pipeline": shown["pipelineName"],
            "Status": shown["status"],
            "Cause": shown["cause"],
            "Down since": local_time(shown["downSince"]),
            "Backlog": shown["backlog"],
            "Secret": shown["secret"],
            "Timeout": f"{shown['timeoutSeconds']:g} s",
            "Retry": _settings(shown["retry"]),
            "At a time": shown["maxConcurrency"],
            "A second": shown["ratePerSecond"],
            "Ordered": f"by {shown['orderKey'] or 'arrival'}" if shown["ordered"] else None,
            "When": shown["when"],
            "Headers": ", ".join(shown["headers"]),
        }
    )


def secret(answer: Answer) -> None:
    say(answer.data["secret"])
    if until := local_time(answer.data["oldSecretExpiresAt"]):
        note(f"The old secret also signs until {until}.")


def jobs(answer: Answer) -> None:
    rows = [
        (
            each["id"],
            each["status"],
            local_time(each["createdAt"]),
            each["pipelineName"],
            each["eventType"],
            each["error"],
        )
        for each in answer.data
    ]
    _listing(answer, ("ID", "STATUS", "ACCEPTED", "PIPELINE", "EVENT", "ERROR"), rows, "No jobs match.")


def job_line(shown: Record) -> None:
    rest = one_line("  ".join(filter(None, (shown["pipelineName"], shown["eventType"], shown["error"]))))
    click.echo(f"{local_time(shown['createdAt'])}  {shown['id']}  {coloured(shown['status'], 10)}  {rest}")


def job(answer: Answer) -> None:
    shown = answer.data
    facts(
        {
            "Job": shown["id"],
            "Status": shown["status"],
            "Error": shown["error"],
            "Pipeline": shown["pipelineName"],
            "Event": shown["eventType"],
            "Delivery id": shown["deliveryId"],
            "Accepted": local_time(shown["createdAt"]),
        }
    )
    encoding, payload, result = shown["payloadEncoding"], answer.exact("payload"), answer.exact("result")
    heading(f"Payload ({encoding}, {counted(shown['sizeBytes'], 'byte')})")
    if encoding != "withheld":
        block(payload if encoding == "json" else parse(payload))
    if result not in (payload, "null"):
        heading("Result")
        block(result)
    for each in shown["subscribers"]:
        _delivery(each, [attempt for attempt in shown["deliveries"] if attempt["subscriberId"] == each["subscriberId"]])


def _delivery(shown: Record, attempts: list[Record]) -> None:
    heading(f"To {shown['subscriberUrl']}")
    waiting = shown["waiting"] or {}
    facts(
        {
            "Status": shown["status"],
            "Error": shown["error"],
            "Waiting": waiting.get("message"),
            "Until": local_time(waiting.get("until")),
        }
    )
    rows = [
        (
            each["attempt"],
            local_time(each["attemptedAt"]),
            f"{each['durationMs']} ms",
            each["error"] or each["statusCode"],
            (each["responseBody"] or "").strip()[:_ANSWER_CHARS],
        )
        for each in attempts
    ]
    if rows:
        table(("ATTEMPT", "TIME", "TOOK", "OUTCOME", "ANSWER"), rows)


def overview(shown: Record, minutes: int) -> None:
    total, backlog = shown["total"], shown["backlog"]
    p50_ms, p95_ms = total["latencyP50Ms"], total["latencyP95Ms"]
    roles = Counter(each["role"] for each in shown["replicas"])
    failed = counted(total["failed"], "failed attempt")
    facts(
        {
            "Replicas": ", ".join(f"{roles[role]} {role}" for role in ROLES),
            f"Last {minutes} min": f"{total['accepted']:,} accepted, {total['delivered']:,} delivered, {failed}",
            "Latency": None if p50_ms is None else f"p50 {p50_ms:,.0f} ms, p95 {p95_ms:,.0f} ms",
            "Pending jobs": f"{backlog['pendingJobs']:,}",
            "Deliveries": ", ".join(
                f"{backlog[state]:,} {state}" for state in ("queued", "sending", "retrying", "held")
            ),
            "Oldest open job": backlog["oldestAt"] and f"{backlog['oldestJobId']}, {local_time(backlog['oldestAt'])}",
        }
    )
    for group in shown["trouble"]:
        heading(": ".join(filter(None, (f"{counted(group['count'], 'subscriber')} {group['status']}", group["cause"]))))
        table(
            ("ID", "SINCE", "URL"),
            [(each["id"], local_time(each["since"]), each["url"]) for each in group["subscribers"]],
        )


def _listing(answer: Answer, columns: tuple[str, ...], rows: Sequence[Sequence[object]], empty: str) -> None:
    if rows:
        table(columns, rows)
    else:
        note(empty)
    if (page := answer.fields["pagination"])["hasMore"]:
        following = f"--cursor {page['nextCursor']}" if page["nextCursor"] else f"--offset {page['offset'] + len(rows)}"
        note(f"There are more: add {following}.")


def _settings(settings: Record | None) -> str:
    return ", ".join(f"{name} {value}" for name, value in (settings or {}).items() if value is not None)


def _tally(statuses: list[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(statuses).items())
