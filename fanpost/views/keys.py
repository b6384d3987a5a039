"""Keys to the API, laid out for people."""

from __future__ import annotations

from fanpost.client.api import Record, Response
from fanpost.terminal import local_time, note, say
from fanpost.views.lists import listing


def keys(response: Response) -> None:
    rows = [
        (
            each["id"],
            each["name"],
            each["role"],
            _pipelines(each) or "all",
            each["ending"],
            each["status"],
            local_time(each["expiresAt"]) or "never",
            local_time(each["lastUsedAt"]) or "never",
        )
        for each in response.data
    ]
    columns = ("ID", "NAME", "ROLE", "PIPELINES", "ENDS IN", "STATUS", "EXPIRES", "LAST USED")
    listing(response, columns, rows, "No keys. Create one with `fanpost keys create NAME --role ROLE`.")


def created(response: Response) -> None:
    shown = response.data
    say(shown["key"])
    expiry = f"expires at {local_time(shown['expiresAt'])}" if shown["expiresAt"] else "does not expire"
    note(f"Created {key_label(shown)} with the id {shown['id']}. It {expiry}.")
    note("Store it now, since it is shown only once.")


def key_label(key: Record) -> str:
    return f"the {key['role']} key {key['name']} for {_pipelines(key) or 'all pipelines'}"


def _pipelines(key: Record) -> str:
    pairs = zip(key["pipelineNames"] or (), key["pipelineIds"] or (), strict=True)
    return ", ".join(name or id_ for name, id_ in pairs)
