"""The parts of migrations that need the settings' models. Each follows the script of its name, in one transaction."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from shared.actions.late_masks import MASK_PERIODS, updated_periods
from shared.actions.plan import Chain, Route
from shared.ids import first_id_at
from shared.model.echoes import EchoBlanker
from shared.model.pipeline import PipelineSettings
from shared.model.secrecy import secret_texts
from shared.model.subscriber import SubscriberSettings
from shared.model.urls import display_url
from shared.store.database import Session

_ANSWER_BYTES = 4096
_ROWS_AT_A_TIME = 1000


async def _secrets_and_outcomes(session: Session) -> None:
    connection = session.connection
    await connection.execute("set local idle_in_transaction_session_timeout = 0")
    subscribers, blankers = [], {}
    for row in await connection.fetch(
        "select s.id, s.settings, s.secret, s.version, s.has_when, p.updated_at "
        "from subscribers s join pipelines p on p.id = s.pipeline_id"
    ):
        settings = SubscriberSettings.model_validate_json(row["settings"])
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

    pipelines = []
    for row in await connection.fetch("select id, version, settings from pipelines"):
        actions = PipelineSettings.model_validate_json(row["settings"]).actions
        periods = MASK_PERIODS.dump_json(updated_periods([], actions, row["version"])).decode()
        pipelines.append((row["id"], periods, Chain(actions).reads_body))
    await connection.executemany(
        "update pipelines set mask_periods = $2, reads_body = $3 or exists ("
        "select from subscribers where pipeline_id = $1 and deleted_at is null and reads_body) where id = $1",
        pipelines,
    )

    answers = await connection.cursor("select ctid, subscriber_id, response from attempts where length(response) > 3")
    while rows := await answers.fetch(_ROWS_AT_A_TIME):
        blanked = [
            (place, new)
            for place, subscriber_id, old in rows
            if subscriber_id in blankers
            and (new := blankers[subscriber_id].blank(old, is_cut=len(old) >= _ANSWER_BYTES)) != old
        ]
        await connection.executemany("update attempts set response = $2 where ctid = $1", blanked)


DATA_MIGRATIONS: dict[str, Callable[[Session], Awaitable[None]]] = {"0002_secrets_and_outcomes": _secrets_and_outcomes}
