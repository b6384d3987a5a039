"""Finds pipelines, subscribers, jobs and keys by what people call them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from itertools import groupby

from fanpost.client.api import Client, Failure, Record, Refused, Response
from shared.ids import is_id
from shared.names import appearance

_MOST_WORDS_TRIED = 5
_LONGEST_WORD_CHARS = 200


class NotFound(Failure):
    def __init__(self, client: Client, message: str) -> None:
        is_limited = client.calling_key.pipeline_ids is not None
        super().__init__(f"{message} This key sees only some pipelines." if is_limited else message)


def find_pipeline(client: Client, name: str) -> Record:
    """A large pipeline comes without its subscribers, which `with_subscribers` adds."""
    candidates = _containing(client, "/pipelines", name := name.strip())
    if by_id := [each for each in candidates if each["id"] == name.lower()]:
        return by_id[0]
    if matches := [each for each in candidates if each["name"] == name]:
        return _only(matches, f"pipelines are named {name!r}")
    # A typing mistake leaves one half of the name whole, which finds names to suggest.
    words = [word for half in (name[: len(name) // 2], name[len(name) // 2 :]) for word in _words(half)[:1]]
    candidates += [each for word in words for each in client.get("/pipelines", q=word).data]
    fix = suggestion(name, (each["name"] for each in candidates)) or "`fanpost pipelines list` shows them."
    raise NotFound(client, f"There is no pipeline {name!r}. {fix}")


def namesakes(client: Client, name: str) -> list[Record]:
    """Returns the pipelines whose names look like this one."""
    name = appearance(name)
    return [each for each in _containing(client, "/pipelines", name) if appearance(each["name"]) == name]


def with_subscribers(client: Client, pipeline: Record) -> Record:
    return pipeline if "subscribers" in pipeline else dict(client.get(f"/pipelines/{pipeline['id']}").data)


def pipeline_id(client: Client, name: str | None) -> str | None:
    """Returns the id to filter jobs by. A deleted pipeline's id is accepted, because its jobs remain."""
    if name is None:
        return None
    if is_id(name) and client.get("/jobs", pipelineId=name, limit=1).data:
        return name
    return str(find_pipeline(client, name)["id"])


def find_subscriber(client: Client, name: str, within_pipeline_id: str | None = None) -> Record:
    """Returns the subscriber that has this id, name, URL or display URL."""
    response = _by_id(client, "subscribers", name := name.strip())
    if response and within_pipeline_id in (None, response.data["pipelineId"]):
        return dict(response.data)
    candidates = subscribers_like(client, name, within_pipeline_id)
    matches = [each for each in candidates if each["name"] == name or has_url(each, name)]
    if not matches:
        if any(each["displayUrl"] == _display_form(name) for each in candidates):
            client.require("admin", "Unlike a name, an id or a display URL, a URL with hidden parts")
        # The name is not repeated, since it may be a URL that has a token and lacks its scheme.
        raise NotFound(
            client, "There is no such subscriber. `fanpost subscribers list` shows their names, ids and URLs."
        )
    return _only(matches, f"subscribers fit {name!r}")


def find_subscriber_in(client: Client, name: str, pipeline: str | None) -> Record:
    """Is like `find_subscriber`, with the pipeline as people name it."""
    return find_subscriber(client, name, None if pipeline is None else find_pipeline(client, pipeline)["id"])


def subscriber_id(client: Client, name: str | None, within_pipeline_id: str | None) -> str | None:
    """Returns the id to filter jobs by. A deleted subscriber's id is accepted, because its deliveries remain."""
    if name is None:
        return None
    if is_id(name) and client.get("/jobs", subscriberId=name, pipelineId=within_pipeline_id, limit=1).data:
        return name
    return str(find_subscriber(client, name, within_pipeline_id)["id"])


def subscribers_like(client: Client, name: str, within_pipeline_id: str | None) -> list[Record]:
    """Returns the subscribers that may have this name or URL.

    It searches for the display form, which is what the API matches, and which keeps tokens out of a proxy's log.
    """
    within = f"/pipelines/{within_pipeline_id}" if within_pipeline_id else ""
    return _containing(client, f"{within}/subscribers", _display_form(name).replace("*", " "))


def _display_form(name: str) -> str:
    from shared.model.urls import display_url

    text = " ".join(name.split())
    return display_url(text) if re.match("[^/]*//", text) else display_url(f"//{text}").removeprefix("//")


def has_url(subscriber: Record, url: str) -> bool:
    """Compares the URLs without their passwords, because the API never shows one."""
    from shared.model.urls import shown_url

    return shown_url(url.strip()) in (subscriber["url"], subscriber["displayUrl"])


def find_job(client: Client, name: str, within_pipeline_id: str | None = None) -> Response:
    """Looks for a job id first and a delivery id second, because a provider's id may be a UUID too."""
    if response := _by_id(client, "jobs", name := name.strip()):
        return response
    matches = client.get("/jobs", deliveryId=name, pipelineId=within_pipeline_id).data if name else []
    if not matches:
        raise NotFound(
            client,
            f"No job has the id or delivery id {name!r}. `fanpost jobs list --search` also finds any Idempotency-Key "
            "or text in a body, and `fanpost pipelines rejections` shows refusals.",
        )
    return client.get(f"/jobs/{_only(matches, 'jobs have this delivery id')['id']}")


def find_key(client: Client, name: str) -> Record:
    keys, name = list({each["id"]: each for each in client.everything("/keys")}.values()), name.strip()
    if by_id := [each for each in keys if each["id"] == name.lower()]:
        return by_id[0]
    if not (matches := [each for each in keys if appearance(each["name"]) == appearance(name)]):
        # The name is not repeated, since it may be the key itself.
        raise Failure("No key has this name or id. `fanpost keys list` shows them, and how each key ends.")
    return _only(matches, f"keys are named {name!r}")


def id_even_if_deleted(name: str, find: Callable[[str], Record]) -> str:
    """Returns the id of what `find` finds, or else the name itself if that is an id."""
    if not is_id(name := name.strip()):
        return str(find(name)["id"])
    try:
        return str(find(name)["id"])
    except Failure as failure:
        if isinstance(failure, NotFound) or (isinstance(failure, Refused) and failure.status == 404):
            return name.lower()
        raise


def suggestion(word: str, choices: Iterable[str]) -> str:
    return "".join(f"Did you mean {match!r}?" for match in get_close_matches(word, list(choices), n=1))


def _containing(client: Client, path: str, text: str) -> list[Record]:
    """Returns every item of the list that holds the text's rarest word, and so each one that holds the text."""
    words = _words(text)[:_MOST_WORDS_TRIED]
    if len(words) > 1:
        words.sort(key=lambda word: client.get(path, q=word, limit=1).fields["pagination"]["total"])
    return list(client.everything(path, q=words[0] if words else None))


def _words(text: str) -> list[str]:
    """Returns the runs of characters that have only one spelling, longest first."""
    runs = ("".join(run)[:_LONGEST_WORD_CHARS] for is_plain, run in groupby(text, _has_one_spelling) if is_plain)
    return sorted(runs, key=len, reverse=True)


def _has_one_spelling(character: str) -> bool:
    """Spaces and accented letters have look-alikes, and the lower case of a capital beyond ASCII can vary."""
    is_stable = character.isascii() or character == unicodedata.normalize("NFKD", character).lower()
    return is_stable and character.isprintable() and character != " "


def _by_id(client: Client, collection: str, name: str) -> Response | None:
    try:
        return client.get(f"/{collection}/{name}") if is_id(name) else None
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return None


def _only(matches: list[Record], clash: str) -> Record:
    if len(matches) > 1:
        raise Failure(f"{len(matches)} {clash}: give an id, such as {' or '.join(each['id'] for each in matches[:5])}.")
    return matches[0]
