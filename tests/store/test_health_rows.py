from shared.ids import new_id
from shared.runtime.outcomes import Outcomes
from shared.store.delivering.outages import Evidence, Unavailability, mark_up_if_down, note_unavailability
from shared.store.monitoring.health import count_troubled_subscribers
from tests.store import rows


async def test_a_subscriber_whose_outage_ends_is_active_before_its_success_is_stored(database):
    (id_,), outcomes = (await rows.add_pipeline(database, {})).subscribers, Outcomes(database)
    for _ in range(8):
        outcomes.note("deliveries", id_, "HTTP 503")
    await outcomes.flush()
    assert await count_troubled_subscribers(database) == {"failing": 1}
    evidence = Evidence(id_, 0, new_id(), "HTTP 503")
    await note_unavailability(database, [Unavailability(*evidence, True, True, 0)], 2)
    assert await count_troubled_subscribers(database) == {"down": 1}
    assert await mark_up_if_down(database, evidence)
    assert await count_troubled_subscribers(database) == {}
