"""Subscribers, laid out for people."""

from __future__ import annotations

from fanpost.client.api import Response
from fanpost.client.schema import subscriber_schemas
from fanpost.terminal import facts, local_time, note, say
from fanpost.views.labels import destination
from fanpost.views.lists import listing
from fanpost.views.settings import action_facts, long_templates, note_settings_errors, setting_facts
from shared.certificates import described_tls


def subscribers(response: Response, *, is_narrowed: bool) -> None:
    fields = ("id", "status", "pipelineName", "backlog", "name")
    rows = [[*(each[name] for name in fields), destination(each), each["cause"]] for each in response.data]
    empty = "No subscribers. An admin can add one with `fanpost subscribers add PIPELINE URL`."
    columns = ("ID", "STATUS", "PIPELINE", "BACKLOG", "NAME", "URL", "CAUSE")
    listing(response, columns, rows, "No subscribers match." if is_narrowed else empty)
    note_settings_errors(response.data)


def subscriber(response: Response) -> None:
    shown = response.data
    if tls := shown.get("tls"):
        shown = shown | {"tls": ", ".join(f"{name} {text}" for name, text in described_tls(tls).items() if text)}
    facts(
        {
            "Name": shown["name"],
            "URL": shown["displayUrl"],
            "Id": shown["id"],
            "Pipeline": shown["pipelineName"],
            "Status": shown["status"],
            "Cause": shown["cause"],
            "Down since": local_time(shown["downSince"]),
            "Failing since": local_time(shown["health"]["failingSince"]),
            "Backlog": shown["backlog"],
            "Secret": shown["secret"],
            **(
                {"Settings error": error}
                if (error := shown["settingsError"])
                else setting_facts(shown, subscriber_schemas()) | action_facts(shown)
            ),
        }
    )
    long_templates(shown)


def secret(response: Response) -> None:
    say(response.data["secret"])
    if until := local_time(response.data["oldSecretExpiresAt"]):
        note(f"Earlier secrets also sign, the last of them until {until}.")
