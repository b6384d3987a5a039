"""Finds pipelines, subscribers and jobs by what people call them."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from fanpost.client.api import Client, Failure, Record, Refused, Response
from shared.ids import is_id


def find_pipeline(client: Client, name: str) -> Record:
    """A large pipeline may come without its subscribers, which `with_subscribers` adds."""
    if response := _by_id(client, "pipelines", name):
        return dict(response.data)
    return pipeline_among(list(client.everything("/pipelines")), name)


def with_subscribers(client: Client, pipeline: Record) -> Record:
    return pipeline if "subscribers" in pipeline else dict(client.get(f"/pipelines/{pipeline['id']}").data)


def pipeline_among(pipelines: list[Record], name: str) -> Record:
    matches = [each for each in pipelines if name.strip() in (each["name"], each["id"])]
    if not matches:
        fix = suggestion(name, (each["name"] for each in pipelines)) or "`fanpost pipelines list` shows them."
        raise Failure(f"There is no pipeline {name!r}. {fix}")
    return _only(matches, f"pipelines are named {name!r}")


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
    path = f"/pipelines/{within_pipeline_id}" if within_pipeline_id else ""
    matches = [each for each in client.everything(f"{path}/subscribers") if each["name"] == name or has_url(each, name)]
    if not matches:
        # The name is not repeated, since it may be a URL that has a token and lacks its scheme.
        raise Failure("There is no such subscriber. `fanpost subscribers list` shows their names, ids and URLs.")
    return _only(matches, f"subscribers fit {name!r}")


def has_url(subscriber: Record, url: str) -> bool:
    """Compares the URLs without their passwords, because the API never shows one."""
    from shared.model.urls import shown_url

    return shown_url(url.strip()) in (subscriber["url"], subscriber["displayUrl"])


def appearance(name: str) -> str:
    """Returns one form for names that look alike, such as those with a no-break space or a decomposed accent."""
    return unicodedata.normalize("NFKC", name).strip()


def find_job(client: Client, name: str, within_pipeline_id: str | None = None) -> Response:
    """Looks for a job id first and a delivery id second, because a provider's id may be a UUID too."""
    if response := _by_id(client, "jobs", name := name.strip()):
        return response
    matches = client.get("/jobs", deliveryId=name, pipelineId=within_pipeline_id).data if name else []
    if not matches:
        raise Failure(f"No job has the id or delivery id {name!r}. `fanpost pipelines rejections` shows refusals.")
    return client.get(f"/jobs/{_only(matches, 'jobs have this delivery id')['id']}")


def suggestion(word: str, choices: Iterable[str]) -> str:
    return "".join(f"Did you mean {match!r}?" for match in get_close_matches(word, list(choices), n=1))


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
