"""Pipelines, laid out for people."""

from __future__ import annotations

from fanpost.client.api import Record, Response
from fanpost.client.schema import pipeline_schemas
from fanpost.client.sources import VERIFY_TOKEN_ADVICE, new_verify_token, secret_numbers
from fanpost.terminal import facts, heading, local_time, note, table
from fanpost.views.labels import destination
from fanpost.views.lists import listing
from fanpost.views.settings import action_facts, long_templates, members, note_settings_errors, setting_facts

FAULTS = {"actions": "actions fail", "signatures": "signatures are refused"}


def pipelines(response: Response, *, is_narrowed: bool) -> None:
    rows = [
        (
            each["id"],
            each["name"],
            each["source"] and each["source"]["provider"],
            ", ".join(action["type"] for action in each["actions"]),
            _tally(each),
            each["status"],
            ", ".join(words for fault, words in FAULTS.items() if each["health"][fault]),
        )
        for each in response.data
    ]
    empty = "No pipelines. An admin of all pipelines can create one with `fanpost pipelines create NAME --to URL`."
    columns = ("ID", "NAME", "PROVIDER", "ACTIONS", "SUBSCRIBERS", "STATUS", "CAUSE")
    listing(response, columns, rows, "No pipelines match." if is_narrowed else empty)
    note_settings_errors(each for pipeline in response.data for each in (pipeline, *pipeline.get("subscribers", ())))


def pipeline(response: Response) -> None:
    pipeline_settings(response.data)
    pipeline_subscribers(response.data["subscribers"])


def pipeline_settings(shown: Record) -> None:
    source = shown["source"] or {}
    facts(
        {
            "Name": shown["name"],
            "Id": shown["id"],
            "Status": shown["status"],
            **{
                words.capitalize(): f"since {local_time(failures['since'])}: {failures['lastError']}"
                for fault, words in FAULTS.items()
                if (failures := shown["health"][fault])
            },
            "Subscribers": _tally(shown),
            "Settings error": shown["settingsError"],
            "Source URL": shown["sourceUrl"] or "shown only to admin keys",
            "Source": members({name: source[name] for name in source if name not in ("secret", "verifyToken")}),
            "Source secrets": ", ".join(f"#{number}" for number in secret_numbers(shown)),
            "Verify token": (token := new_verify_token(shown)) and f"{token}  ({VERIFY_TOKEN_ADVICE})",
            **action_facts(shown),
            **setting_facts(shown, pipeline_schemas()),
            "Created": local_time(shown["createdAt"]),
        }
    )
    long_templates(shown)


def pipeline_subscribers(listed: list[Record]) -> None:
    from shared.model.secrecy import HIDDEN

    if not listed:
        note("It has no subscribers. An admin can add one with `fanpost subscribers add PIPELINE URL`.")
        return
    heading("Subscribers")
    rows = [(each["id"], each["status"], each["name"], destination(each), each["cause"]) for each in listed]
    table(("ID", "STATUS", "NAME", "URL", "CAUSE"), rows)
    note_settings_errors(listed)
    if new := [each for each in listed if each["secret"] != HIDDEN]:
        heading("Signing secrets")
        facts({each["id"]: each["secret"] for each in new})


def rejections(response: Response, *, kind: str | None) -> None:
    rows = [
        (local_time(each["rejectedAt"]), each["kind"], each["status"], each["remoteAddress"], each["message"])
        for each in response.data
    ]
    empty = f"This pipeline has had no {kind or 'refusal and no handshake'}."
    listing(response, ("TIME", "KIND", "STATUS", "FROM", "OUTCOME"), rows, empty)


def _tally(pipeline: Record) -> str:
    troubled = pipeline["health"]["subscribers"]
    counts = {"active": pipeline["subscriberCount"] - sum(troubled.values()), **troubled}
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count > 0)
