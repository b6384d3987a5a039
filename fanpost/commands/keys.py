"""`fanpost keys`"""

from __future__ import annotations

from typing import Any

import click

from fanpost.client.api import Client
from fanpost.client.lookup import find_key, find_pipeline
from fanpost.commands.client_command import calls_api, confirm, page_options, show, yes_option
from fanpost.commands.values import future_moment, not_empty
from fanpost.terminal import say
from fanpost.views import keys as key_views
from shared.enums import KEY_ROLES

_manages_keys = calls_api("admin", all_pipelines=True)


@click.group()
def keys() -> None:
    """Create, list and revoke API keys with roles.

    The server's own key, which `fanpost key` prints, is not among them.
    """


@keys.command()
@click.argument("name")
@click.option("--role", type=click.Choice(KEY_ROLES), required=True, help="Each may do all that those before it may.")
@click.option(
    "--pipeline",
    "-p",
    "pipelines",
    type=not_empty,
    metavar="NAME",
    multiple=True,
    help="Limit it to this pipeline, by name or id. Repeatable.",
)
@click.option(
    "--expires", type=future_moment, metavar="TIME", help="After this long, or at this time: 30d, 2030-01-31."
)
@_manages_keys
def create(
    client: Client, name: str, role: str, pipelines: tuple[str, ...], expires: str | None, as_json: bool
) -> None:
    """Create a key and print it. It is shown only once.

    NAME tells who or what holds it, and appears in the audit log.
    """
    pipeline_ids = [find_pipeline(client, each)["id"] for each in pipelines] or None
    body = {"name": name, "role": role, "pipelineIds": pipeline_ids, "expiresAt": expires}
    show(client.call("POST", "/keys", body), key_views.created, as_json)


@keys.command("list")
@page_options
@_manages_keys
def list_keys(client: Client, as_json: bool, **page: Any) -> None:
    """List the keys that have not been revoked."""
    show(client.get("/keys", **page), key_views.keys, as_json)


@keys.command()
@click.argument("key")
@yes_option
@_manages_keys
def revoke(client: Client, key: str, yes: bool, as_json: bool) -> None:
    """Revoke a key, which stops working within a second.

    KEY is a name or an id.
    """
    found = find_key(client, key)
    in_use = ", which this command is using" if found["id"] == client.calling_key.id else ""
    confirm(f"Revoke {key_views.key_label(found)}{in_use}", yes)
    show(client.call("DELETE", f"/keys/{found['id']}"), lambda _: say(f"Revoked {found['name']}."), as_json)
