"""What ingest knows of each pipeline, by its source token."""

from __future__ import annotations

from ingest.receiving.metadata import FALLBACK_ID_HEADERS, MetadataPolicy
from shared.actions.plan import Plan
from shared.model.pipeline import PipelineSettings
from shared.runtime.batches import Batcher
from shared.store.database import Database, Row

_MOST_CACHED = 30_000


class Entrance:
    __slots__ = ("chain", "masks_labels", "metadata", "pipeline_id", "preset", "reads_body", "version")

    def __init__(self, row: Row) -> None:
        settings = PipelineSettings.model_validate_json(row["settings"])
        self.pipeline_id: str = row["id"]
        self.version: int = row["version"]
        self.reads_body: bool = row["reads_body"]
        self.chain = Plan.of(settings.actions, {}).chain
        self.metadata = MetadataPolicy(row["token"], settings, self.chain.masks)
        self.preset = self.metadata.preset
        labels = (*self.preset.id_fields, *self.preset.event_fields, *FALLBACK_ID_HEADERS)
        self.masks_labels = any(mask.hides(field) for mask in self.chain.masks for field in labels)
        """Whether a mask covers something that the job's delivery id or event type may come from."""


class Entrances:
    """A cached entrance may be stale. Storing a job checks its version, and any other answer calls `current` first."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.cached: dict[str, Entrance] = {}
        self._lookups = Batcher(self._look_up, size=1000)

    async def current(self, token: str) -> Entrance | None:
        """The same object as before, if nothing has changed."""
        return await self._lookups.submit(token) if token.isascii() and token.isalnum() else None

    async def _look_up(self, tokens: list[str]) -> list[Entrance | None]:
        rows = {row["token"]: row for row in await self._database.fetch("find_sources", list(set(tokens)))}
        if len(self.cached) > _MOST_CACHED:
            self.cached.clear()
        for token in tokens:
            if not (row := rows.get(token)):
                self.cached.pop(token, None)
            elif not (known := self.cached.get(token)) or known.version != row["version"]:
                self.cached[token] = Entrance(row)
        return [self.cached.get(token) for token in tokens]
