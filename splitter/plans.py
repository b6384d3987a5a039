"""The pipelines' actions and subscribers, ready to run."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from shared.actions.plan import Plan
from shared.concurrency.versioned_cache import VersionedCache
from shared.store.configuration.pipelines import get_pipelines
from shared.store.configuration.subscribers import count_subscribers_by_pipeline
from shared.store.database import Executor

_ROUTES_PER_LOAD = 1000
_MOST_CONDITIONS_ON_LOOP = 50


class Plans:
    def __init__(self, db: Executor) -> None:
        self._db = db
        self._cache = VersionedCache(self._load)

    async def get(self, pipeline_id: str, version: int) -> Plan:
        return (await self._cache.get({pipeline_id: version}))[pipeline_id]

    def last_size(self, pipeline_id: str) -> int:
        """Returns how many deliveries a job could have when the pipeline was last loaded, or 0 if it never was."""
        return plan.index.width if (plan := self._cache.last_loaded(pipeline_id)) else 0

    async def get_if_small(self, versions: Mapping[str, int], most_routes: int) -> dict[str, Plan]:
        """Leaves out the plans that would take long to load or to run."""
        plans = {id_: plan for id_, version in versions.items() if (plan := self._cache.cached(id_, version))}
        if missing := [id_ for id_ in versions if id_ not in plans]:
            counts, wanted, routes = await count_subscribers_by_pipeline(self._db, missing), {}, 0
            for id_ in sorted(missing, key=lambda id_: counts.get(id_, 0)):
                routes += (count := counts.get(id_, 0))
                if count <= most_routes and routes <= _ROUTES_PER_LOAD:
                    wanted[id_] = versions[id_]
            plans |= await self._cache.get(wanted)
        return {id_: plan for id_, plan in plans.items() if plan.index.width <= most_routes}

    async def _load(self, ids: list[str]) -> dict[str, tuple[int, Plan]]:
        pipelines = await get_pipelines(self._db, ids)

        def compile_all() -> dict[str, tuple[int, Plan]]:
            return {id_: (each.version, each.compiled_plan()) for id_, each in pipelines.items()}

        # Compiling thousands of conditions takes a second, during which the event loop must go on.
        conditions = sum(
            any(each.settings.conditions) for one in pipelines.values() for each in one.subscribers.values()
        )
        return await asyncio.to_thread(compile_all) if conditions > _MOST_CONDITIONS_ON_LOOP else compile_all()
