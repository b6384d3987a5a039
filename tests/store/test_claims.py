import pytest

from shared.delivery.body_cache import BodyCache
from shared.delivery.claims import Claims
from shared.ids import new_id
from tests.store import rows


def claims_of(database):
    return Claims(database, new_id(), BodyCache(database, sandbox=None))


async def test_a_claim_brings_its_body_and_the_subscribers_present_settings(database):
    claims, pipeline = claims_of(database), await rows.add_pipeline(database, {"timeoutSeconds": 1})
    first, second = await rows.queue(database, pipeline, 2, b"[1]")
    (before,) = await claims.prepare(await claims.claim(database, [first], are_released=False))
    await rows.change_subscriber(database, pipeline, first.subscriber_id, timeout_seconds=2)
    (after,) = await claims.prepare(await claims.claim(database, [second], are_released=False))
    assert [(claim.body.data, claim.target.settings.timeout_seconds) for claim in (before, after)] == [
        (b"[1]", 1),
        (b"[1]", 2),
    ]


@pytest.mark.parametrize("settings", [{"paused": True}, {"maxConcurrency": 1}, {"ratePerSecond": 1}])
async def test_a_delivery_to_a_subscriber_with_a_limit_is_held_instead(database, settings):
    claims, refs = claims_of(database), await rows.queue(database, await rows.add_pipeline(database, settings))
    assert await claims.prepare(await claims.claim(database, refs, are_released=False)) == []
    assert await rows.states(database) == ["held"]


async def test_only_the_overflowing_subscribers_delivery_is_held(database):
    claims, refs = claims_of(database), await rows.queue(database, await rows.add_pipeline(database, {}, {}))
    found = await claims.claim(database, refs, are_released=False, overflowing_ids=[refs[0].subscriber_id])
    assert [claim.target.id for claim in await claims.prepare(found)] == [refs[1].subscriber_id]


async def test_a_subscriber_that_is_deleted_after_the_claim_is_sent_nothing(database):
    claims, pipeline = claims_of(database), await rows.add_pipeline(database, {})
    found = await claims.claim(database, await rows.queue(database, pipeline), are_released=False)
    await rows.delete_subscriber(database, pipeline, found[0].subscriber_id)
    assert await claims.prepare(found) == []


async def test_a_claim_that_the_replica_does_not_know_of_is_held_at_the_second_check(database):
    claims, other_replica = claims_of(database), claims_of(database)
    known, orphan, foreign = await rows.queue(database, await rows.add_pipeline(database, {}), 3)
    await claims.prepare(await claims.claim(database, [known], are_released=False))
    await claims.claim(database, [orphan], are_released=False)
    await other_replica.claim(database, [foreign], are_released=False)
    await claims.hold_orphans()
    assert await rows.states(database) == ["sending"] * 3
    await claims.hold_orphans()
    assert await rows.states(database) == ["sending", "held", "sending"]


async def test_a_claim_that_is_prepared_between_two_checks_is_no_orphan(database):
    claims, refs = claims_of(database), await rows.queue(database, await rows.add_pipeline(database, {}))
    found = await claims.claim(database, refs, are_released=False)
    await claims.hold_orphans()
    await claims.prepare(found)
    await claims.hold_orphans()
    assert await rows.states(database) == ["sending"]
