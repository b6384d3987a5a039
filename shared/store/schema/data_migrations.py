"""The parts of migrations that need the settings' models. Each follows the script of its name, in one transaction."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from uuid import UUID

from pydantic import ValidationError

from shared.actions.action_history import ActionHistory, read_history
from shared.actions.labels import hidden_labels, moved_labels
from shared.actions.plan import Chain
from shared.actions.route import Route
from shared.ids import first_id_at
from shared.model.echoes import EchoBlanker
from shared.model.pipeline import PipelineSettings
from shared.model.secrecy import secret_texts
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import display_url
from shared.store.configuration.stored_settings import read_settings, written_settings
from shared.store.database import Session

_URL = re.compile(rb"https?:\\?/\\?/(?:[!#-\[\]-~]|\\/)+")  # JSON may escape a slash.
_ALERTS = "select job_id from payloads where forwarded_headers like '%\"fanpost-alert\":%'"
_ROWS_AT_A_TIME = 1000


async def _secrets_and_outcomes(session: Session) -> None:
    connection = session.connection
    subscribers, blankers = [], {}
    for row in await connection.fetch(
        "select s.id, s.settings, s.secret, s.version, s.display_url, p.updated_at "
        "from subscribers s join pipelines p on p.id = s.pipeline_id"
    ):
        try:
            settings = read_settings(SubscriberSettings, row["settings"])
        except ValidationError:  # The first release could store a URL that it then refused to read.
            settings = SubscriberSettings.model_construct(url=row["display_url"])
        # No earlier `when` was recorded. One that may have been edited counts from the pipeline's last change.
        when_since_id = first_id_at(row["updated_at"]) if row["version"] > 1 else row["id"]
        subscribers.append((row["id"], display_url(settings.url), Route.of("", settings).reads_body, when_since_id))
        blankers[row["id"]] = EchoBlanker([row["secret"], *secret_texts(settings)])
    await connection.executemany(
        "update subscribers set display_url = $2, reads_body = $3, when_since_id = $4 where id = $1", subscribers
    )
    await connection.execute(
        "update subscribers set settings = json_build_object('url', display_url), secret = '', old_secrets = '[]' "
        "where deleted_at is not null"
    )

    await _start_action_histories(session)
    await _blank_stored_answers(session, blankers)
    await _shorten_urls_in_alerts(session)


async def _start_action_histories(session: Session) -> None:
    """Also replaces the source secrets of deleted pipelines, and works out anew which pipelines read bodies."""
    pipelines = []
    for row in await session.connection.fetch("select id, version, settings, deleted_at from pipelines"):
        with suppress(ValidationError):
            settings = read_settings(PipelineSettings, row["settings"])
            stored = written_settings(settings.without_secrets(), None) if row["deleted_at"] else row["settings"]
            history = ActionHistory(()).extended(settings.actions, row["version"], None)
            pipelines.append((row["id"], history, Chain(settings.actions).reads_body, stored))
    await session.connection.executemany(
        "update pipelines set action_history = $2, settings = $4, reads_body = $3 or exists ("
        "select from subscribers where pipeline_id = $1 and deleted_at is null and reads_body) where id = $1",
        pipelines,
    )


async def _blank_stored_answers(session: Session, blankers: dict[UUID, EchoBlanker]) -> None:
    connection = session.connection
    answers = await connection.cursor("select ctid, subscriber_id, response from attempts where length(response) > 3")
    while rows := await answers.fetch(_ROWS_AT_A_TIME):
        blanked = [
            (place, new)
            for place, subscriber_id, old in rows
            if subscriber_id in blankers and (new := blankers[subscriber_id].blank(old)) != old
        ]
        await connection.executemany("update attempts set response = $2 where ctid = $1", blanked)


async def _shorten_urls_in_alerts(session: Session) -> None:
    """An alert of the first release named subscribers by their whole URLs."""
    for table in ("payloads", "results"):
        rows = await session.connection.fetch(f"select job_id, body from {table} where job_id in ({_ALERTS})")
        shortened = [(job_id, _with_display_urls(body)) for job_id, body in rows]
        await session.connection.executemany(f"update {table} set body = $2 where job_id = $1", shortened)


def _with_display_urls(data: bytes) -> bytes:
    return _URL.sub(lambda url: display_url(url[0].decode().replace("\\/", "/")).encode(), data)


async def _hide_masked_labels(session: Session) -> None:
    """Hides a label in all stored jobs of a pipeline that has ever masked it."""
    for row in await session.connection.fetch(
        "select id::text, settings, action_history from pipelines where action_history like '%\"mask\"%'"
    ):
        with suppress(ValidationError):
            settings = read_settings(PipelineSettings, row["settings"])
            hidden = hidden_labels(settings, read_history(row["action_history"]).all_actions)
            await session.connection.execute(
                """update pipelines
                set event_types_hidden_before = case when $4 then 1::bigint << 62 when $2 then version end,
                    event_ids_hidden_before = case when $5 then 1::bigint << 62 when $3 then version end
                where id = $1""",
                row["id"],
                *map(bool, hidden),
                *moved_labels(settings),
            )


async def _shorten_urls_in_attempts(session: Session) -> None:
    """The first release stored each attempt's whole URL, and an answer to one of its alerts may repeat others."""
    answers = await session.connection.fetch(
        f"select ctid, response from attempts where job_id in ({_ALERTS}) and response is not null"
    )
    await session.connection.executemany(
        "update attempts set response = $2 where ctid = $1",
        [(place, new) for place, old in answers if (new := _with_display_urls(old)) != old],
    )
    urls = [row["url"] for row in await session.connection.fetch("select distinct url from attempts")]
    if shortened := {url: shown for url in urls if (shown := display_url(url)) != url}:
        await session.connection.execute(
            "update attempts set url = shown from unnest($1::text[], $2::text[]) u (whole, shown) where url = whole",
            list(shortened),
            list(shortened.values()),
        )


DATA_MIGRATIONS: dict[str, Callable[[Session], Awaitable[None]]] = {
    "0002_secrets_and_outcomes": _secrets_and_outcomes,
    "0007_finding_and_putting_right": _hide_masked_labels,
    "0008_sharing": _shorten_urls_in_attempts,
}
