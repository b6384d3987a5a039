"""Jobs and dry runs, laid out for people."""

from __future__ import annotations

import click

from fanpost.client.api import Client, Record, Response
from fanpost.terminal import block, coloured, counted, facts, heading, local_time, note, one_line, say, table
from fanpost.views.advice import helpful_commands
from fanpost.views.labels import label, subscriber_label
from fanpost.views.lists import listing
from shared.body.values import parse

_ANSWER_CHARS = 200
_MOST_NAMED = 3
DELIVERY_COLUMNS = ("DELIVERY", "ATTEMPTS", "LAST ATTEMPT", "TOOK", "WHY")


def jobs(response: Response, *, with_delivery: bool) -> None:
    rows = [
        (
            each["id"],
            each["status"],
            local_time(each["createdAt"]),
            each["pipelineName"],
            each["eventType"],
            each["repeatCount"] or None,
            "; ".join(filter(None, (each["error"] or each["reason"], each["bodiesDroppedAt"] and "bodies dropped"))),
            *(delivery_cells(each.get("delivery")) if with_delivery else ()),
        )
        for each in response.data
    ]
    columns = ("ID", "STATUS", "ACCEPTED", "PIPELINE", "EVENT", "REPEATS", "CAUSE")
    empty = "No jobs match so far." if response.fields["pagination"]["hasMore"] else "No jobs match."
    listing(response, columns + DELIVERY_COLUMNS if with_delivery else columns, rows, empty)


def delivery_cells(delivery: Record | None) -> tuple[object, ...]:
    if not delivery:
        return ("unsent", None, None, None, None)
    took = None if delivery["durationMs"] is None else f"{delivery['durationMs']:,} ms"
    causes = (delivery["error"] or delivery["reason"], delivery["waiting"] and delivery["waiting"]["message"])
    why = "; ".join(filter(None, causes))
    return delivery["status"], delivery["attempts"], local_time(delivery["lastAttemptAt"]), took, why


def job_line(shown: Record) -> None:
    repeats = shown["repeatCount"] and f"repeated {counted(shown['repeatCount'], 'time')}"
    parts = (shown["pipelineName"], shown["eventType"], repeats, shown["error"] or shown["reason"])
    rest = one_line("  ".join(filter(None, parts)))
    click.echo(f"{local_time(shown['createdAt'])}  {shown['id']}  {coloured(shown['status'], 10)}  {rest}")


def job(client: Client, response: Response) -> None:
    shown = response.data
    repeats = f"{counted(shown['repeatCount'], 'time')}, last at {local_time(shown['lastRepeatedAt'])}"
    facts(
        {
            "Job": shown["id"],
            "Status": shown["status"],
            "Error": shown["error"],
            "Reason": shown["reason"],
            "Pipeline": shown["pipelineName"],
            "Event": shown["eventType"],
            "Delivery id": shown["deliveryId"],
            "Accepted": local_time(shown["createdAt"]),
            "Repeated": repeats if shown["repeatCount"] else None,
            "Bodies dropped": local_time(shown["bodiesDroppedAt"]),
        }
    )
    if shown["advice"]:
        heading("What helps")
    for advice in shown["advice"]:
        say(advice["message"])
        for command in helpful_commands(shown, advice, client.calling_key):
            say(f"  {command}")
    encoding, payload, result = shown["payloadEncoding"], response.exact("payload"), response.exact("result")
    heading(f"Payload ({encoding}, {counted(shown['sizeBytes'], 'byte')})")
    if encoding not in ("withheld", "dropped"):
        block(payload if encoding == "json" else parse(payload))
    facts({"Note": shown["payloadNote"]})
    if result not in (payload, "null"):
        heading("Result")
        block(result if shown["resultEncoding"] == "json" else parse(result))
    labels = {
        each["subscriberId"]: label(each["subscriberName"], each["subscriberUrl"]) for each in shown["subscribers"]
    }
    _subscriber_results(response, labels)
    for each in shown["subscribers"]:
        _delivery(each, [attempt for attempt in shown["deliveries"] if attempt["subscriberId"] == each["subscriberId"]])
    if shown["attemptCount"] > len(shown["deliveries"]):
        say(
            f"Only the last {len(shown['deliveries'])} of {shown['attemptCount']} attempts are shown. Try --subscriber."
        )
    if shown["skipped"]:
        _skipped(shown["skipped"], shown["skippedCount"])


def _subscriber_results(response: Response, labels: dict[str, str]) -> None:
    """Prints what subscribers' own actions made. Only a dry run's entries have a status."""
    for number, each in enumerate(response.data.get("subscriberResults", ())):
        ids, encoding = each["subscriberIds"], each["resultEncoding"]
        named = ", ".join(labels.get(id_, id_) for id_ in ids[:_MOST_NAMED])
        others = f" and {len(ids) - _MOST_NAMED:,} more" if len(ids) > _MOST_NAMED else ""
        heading(f"Result for {named}{others}")
        if each.get("status", "completed") != "completed":
            facts({"Status": each["status"], "Error": each["error"], "Reason": each["reason"]})
            continue
        facts({"Content type": each["contentType"], "Encoding": None if encoding in ("json", "text") else encoding})
        if encoding == "json":
            block(response.exact(f"subscriberResults.{number}.result"))
        elif each["result"] is not None:
            block(each["result"])


def _delivery(shown: Record, attempts: list[Record]) -> None:
    heading(f"To {label(shown['subscriberName'], shown['subscriberUrl'])}")
    status = shown["subscriberStatus"]
    facts(
        {
            "Subscriber": shown["subscriberId"] + ("" if status == "active" else f" ({status})"),
            "Status": shown["status"],
            "Error": shown["error"],
            "Reason": shown["reason"],
            "Elements": _elements(shown),
            **waiting_facts(shown["waiting"]),
        }
    )
    has_moved = any(each["subscriberUrl"] != shown["subscriberUrl"] for each in attempts)
    rows = [
        (
            each["attempt"],
            local_time(each["attemptedAt"]),
            f"{each['durationMs']} ms",
            each["error"] or each["statusCode"] or "Delivered",
            (each["responseBody"] or "").strip()[:_ANSWER_CHARS],
            *([each["subscriberUrl"]] if has_moved else []),
        )
        for each in attempts
    ]
    if rows:
        table(("ATTEMPT", "TIME", "TOOK", "OUTCOME", "ANSWER", *(["URL"] if has_moved else [])), rows)


def waiting_facts(waiting: Record | None) -> dict[str, object]:
    if not waiting:
        return {}
    return {"Waiting": waiting["message"], "Until": local_time(waiting["until"]), "Blocked by": waiting["blockedBy"]}


def _skipped(listed: list[Record], count: int) -> None:
    heading(f"Skipped {counted(count, 'subscriber')}")
    rows = [(each["subscriberId"], each["subscriberName"], each["subscriberUrl"], each["reason"]) for each in listed]
    table(("ID", "NAME", "URL", "REASON"), rows)
    if count > len(listed):
        note(f"Only {len(listed)} are listed. `fanpost jobs show JOB --subscriber SUBSCRIBER` shows any other.")


def dry_run(pipeline: Record, response: Response) -> None:
    from shared.body.reading import JSON, Body, is_labelled_json

    shown = response.data
    facts({"Status": shown["status"], "Error": shown["error"], "Reason": shown["reason"], "Note": shown["note"]})
    if shown["status"] == "completed" or shown["result"] is not None:
        result, content_type = response.exact("result"), shown["contentType"] or JSON
        is_json = is_labelled_json(Body(b"", content_type))
        heading("Result" if is_json else f"Result ({content_type})")
        block(shown["result"] if not is_json and isinstance(shown["result"], str) else result)
        labels = {each["id"]: label(each["name"], each["url"]) for each in shown["subscribers"]}
        # A subscriber whose actions fail or filter the webhook is no recipient.
        _subscriber_results(
            response, labels | {each["id"]: subscriber_label(each) for each in pipeline.get("subscribers", ())}
        )
        heading(f"Would go to {counted(len(shown['subscribers']), 'subscriber')}")
        for each in shown["subscribers"]:
            elements = _elements(each)
            say(label(each["name"], each["url"]) + (f"  with the elements {elements}" if elements else ""))


def _elements(recipient: Record) -> str:
    """Describes the indexes of the array elements that a subscriber's `when` kept."""
    return ", ".join(f"[{index}]" for index in recipient["elements"] or ())
