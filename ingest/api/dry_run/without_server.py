"""The dry run for `fanpost test`: the server's own code, on a pipeline from a file and with no database."""

from __future__ import annotations

from dataclasses import replace

import msgspec

from ingest.api.changes.pipeline import blank_pipeline, changed_actions
from ingest.api.changes.subscriber_list import entries_of
from ingest.api.checks.actions import check_actions
from ingest.api.checks.ineffective import refuse_ineffective
from ingest.api.dry_run.pipeline import DryRunServices, try_pipeline
from ingest.api.requests import parse_body
from ingest.api.results import response_fields
from ingest.bodies import Bodies
from ingest.errors import RequestError
from shared.actions.sandbox import Sandbox
from shared.model.dry_run import DryRun
from shared.model.pipeline import NewPipeline, PipelineSettings
from shared.model.secrecy import Reader
from shared.model.subscriber import SubscriberSettings
from shared.settings import Settings
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber


async def dry_run_declared(declared_json: str, request_json: str) -> tuple[int, bytes]:
    """Returns the status and the body that `POST /pipelines/{id}/test` would answer, were the pipeline saved.

    A subscriber's id is its field in the pipeline.
    """
    settings = Settings.model_construct()
    sandbox = Sandbox(settings.plugin_timeout_seconds)
    try:
        pipeline, given = _pipeline_of(parse_body(NewPipeline, declared_json)), parse_body(DryRun, request_json)
        result = await try_pipeline(
            DryRunServices(sandbox, Bodies(settings), pipeline.id), pipeline, given, request_json
        )
    except RequestError as error:
        return error.status, (error.response().text or "").encode()
    finally:
        await sandbox.close()
    return 200, msgspec.json.encode({"success": True, **response_fields("data", result, Reader("admin"))})


def _pipeline_of(declared: NewPipeline) -> StoredPipeline:
    """Checks the actions and conditions. A dry run needs no secrets or addresses, which only a server can check."""
    blank, subscribers = blank_pipeline(), {}
    for field, _, given in entries_of(declared) or ():
        check_actions(given.actions, f"{field}.")
        own = SubscriberSettings.model_construct(
            **{name: getattr(given, name) for name in SubscriberSettings.model_fields}
        )
        subscribers[field] = StoredSubscriber(field, blank.id, own, "")
    fields = {name: getattr(declared, name) for name in PipelineSettings.model_fields}
    settings = blank.settings.model_copy(update=fields | {"actions": changed_actions([], declared)})
    pipeline = replace(blank, settings=settings.without_secrets(), subscribers=subscribers)
    places = {field: f"{field}." for field in subscribers}
    refuse_ineffective(blank, pipeline, places, short_form="actions" not in declared.model_fields_set)
    return pipeline
