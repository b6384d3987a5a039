"""Refuses a declared source token that belongs to another pipeline, or that its own has replaced."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ingest.errors import refuse_any
from shared.store.configuration.pipelines import StoredPipeline, lock_and_find_token_holders
from shared.store.database import Session

# The holder is not named, since it may lie outside the caller's scope.
_NOT_AVAILABLE = "is not available; choose another, such as `openssl rand -hex 20` prints"
_REPLACED = "was replaced, perhaps because it had leaked; give the pipeline's present token, or a new one"


async def require_free_tokens(
    session: Session, claims: Mapping[str, StoredPipeline], deleted: Collection[str] = ()
) -> None:
    """`claims` has each pipeline with a new token, by that token's field. A `deleted` pipeline gives its own up.

    The tokens stay free until the transaction ends.
    """
    holders = await lock_and_find_token_holders(session, [each.token for each in claims.values()]) if claims else []
    taken, problems = {each.token for each in holders if not (each.has_given_up or each.id in deleted)}, []
    replaced = {(each.id, each.token) for each in holders if each.has_given_up}
    for field, pipeline in claims.items():
        if pipeline.token in taken:
            problems.append((field, _NOT_AVAILABLE))
        elif (pipeline.id, pipeline.token) in replaced:
            problems.append((field, _REPLACED))
        taken.add(pipeline.token)
    refuse_any(problems)
