"""What ingest needs of each pipeline to receive its webhooks, by source token."""

from __future__ import annotations

from collections.abc import Callable

from cachetools import FIFOCache

from ingest.receiving.answers import Answers
from ingest.receiving.held_requests import HeldRequests, HoldingBatcher, Wait
from ingest.receiving.labelling import Labeller
from ingest.receiving.metadata import MetadataPolicy
from shared.actions.plan import Plan
from shared.concurrency.versioned_cache import MOST_ENTRIES
from shared.model.pipeline import SOURCE_TOKEN
from shared.store.configuration.pipelines import StoredPipeline, find_pipeline_versions, get_pipelines
from shared.store.database import Database, DatabaseUnavailable


class SourceConfig:
    __slots__ = (
        "accepts_get",
        "answers",
        "chain",
        "checks_signatures",
        "error",
        "labeller",
        "metadata",
        "pipeline_id",
        "preset",
        "reads_body",
        "token",
        "version",
    )

    def __init__(self, pipeline: StoredPipeline) -> None:
        self.pipeline_id, self.token, self.version = pipeline.id, pipeline.token, pipeline.version
        self.reads_body, self.error = pipeline.reads_body, pipeline.error
        self.checks_signatures = pipeline.settings.source is not None
        self.chain = Plan.of(pipeline.settings.actions, {}).chain
        self.metadata = MetadataPolicy(pipeline.token, pipeline.settings, self.chain.masks)
        self.preset = self.metadata.preset
        self.labeller = Labeller(pipeline.settings, self.metadata, self.chain.masks)
        self.answers = Answers(self.preset, pipeline.settings.respond)
        self.accepts_get = pipeline.settings.accept_get


class SourceCache:
    """A cached config may be stale. Storing a job checks its version, and any other outcome calls `current` first."""

    def __init__(self, database: Database, held: HeldRequests, is_open: Callable[[], bool]) -> None:
        """`is_open` returns whether the database has been reached, unlocked and migrated."""
        self._database, self._is_open = database, is_open
        self.cached: FIFOCache[str, SourceConfig] = FIFOCache(MOST_ENTRIES)
        self._lookups = HoldingBatcher(held, self._look_up, size=1000)

    async def current(self, wait: Wait) -> SourceConfig | None:
        """Returns the same object as before, if nothing has changed."""
        return await self._lookups.submit((wait, wait.token)) if SOURCE_TOKEN.fullmatch(wait.token) else None

    async def _look_up(self, lookups: list[tuple[Wait, str]]) -> list[SourceConfig | None]:
        if not self._is_open():
            raise DatabaseUnavailable
        tokens = [token for _, token in lookups]
        found = {row.token: row for row in await find_pipeline_versions(self._database, set(tokens))}
        configs = {
            token: known
            for token, row in found.items()
            if (known := self.cached.get(token)) and known.version == row.version
        }
        if stale := {row.id: token for token, row in found.items() if token not in configs}:
            pipelines = await get_pipelines(self._database, stale, subscribers=False)
            # A pipeline has no token if that cannot be decrypted.
            configs |= {
                each.token or stale[id_]: SourceConfig(each) for id_, each in pipelines.items() if not each.deleted
            }
        for token in tokens:
            if token in configs:
                self.cached[token] = configs[token]
            else:
                self.cached.pop(token, None)
        return [configs.get(token) for token in tokens]
