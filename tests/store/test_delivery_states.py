"""Runs the statements that move deliveries in random orders, late and repeated ones too, beside a model of them."""

import asyncio
import time
from dataclasses import dataclass
from functools import wraps

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from shared.bulk.replay import replay_jobs
from shared.ids import FIRST_ID, LAST_ID, new_id
from shared.model.bulk import BulkRequest
from shared.model.filters import Selection
from shared.store.bulk import waiting
from shared.store.configuration.subscribers import get_subscribers
from shared.store.delivering import deliveries, holds, recovery
from shared.store.delivering.deliveries import DeliveryRef
from shared.store.delivering.outages import Evidence, disable_if_enabled
from shared.store.history import jobs, selections
from shared.store.monitoring import replicas
from shared.store.receiving.pending_jobs import save_split
from tests.harness.background import run
from tests.store import rows

REPLICAS = (new_id(), new_id())
MOST_JOBS = 3
STATUSES = ("pending", "processing", "completed", "failed", "cancelled")
picks, replica_ids = st.integers(0, 11), st.sampled_from(REPLICAS)


@dataclass
class Delivery:
    state: str
    ref: DeliveryRef | None
    """None once it has ended."""
    owner: str | None = None
    attempts: int = 0
    has_succeeded: bool = False
    had_failed: bool = False
    """Whether it was failed when it was last replayed."""

    def move(self, state, owner=None):
        is_open = state in ("sending", "retrying", "held")
        self.state, self.owner = state, owner
        self.ref = self.ref._replace(state_version=self.ref.state_version + 1) if is_open else None

    @property
    def status(self):
        """A request that succeeded counts, even if its delivery was cancelled meanwhile."""
        return "succeeded" if self.state == "cancelled" and self.has_succeeded else self.state


def on_the_loop(method):
    @wraps(method)
    def call(*arguments, **named):
        run(method(*arguments, **named))

    return call


def pick(items, number):
    """Low numbers pick the newest, which are the likeliest to be current."""
    return list(items)[-1 - number % len(items)]


class Deliveries(RuleBasedStateMachine):
    def __init__(self, database, seen):
        super().__init__()
        self.database, self.seen = database, seen
        self.jobs, self.pending_ids, self.model, self.disabled_ids = {}, set(), {}, set()
        # Nothing leaves these three lists, so any message, claim or record can come again at any later time.
        self.messages, self.claims, self.records = [], [], []
        self.untried = []
        """The claims whose requests have not ended yet."""

    def current(self, ref):
        delivery = self.model[ref.job_id, ref.subscriber_id]
        return delivery if delivery.ref == ref else None

    def in_state(self, *states, subscriber_id=None):
        return [d for (_, id_), d in self.model.items() if d.state in states and subscriber_id in (None, id_)]

    def may_send_to(self, id_):
        return id_ in self.pipeline.subscribers and id_ not in self.disabled_ids

    @initialize(first_outcome=st.sampled_from([None, "succeeded", "failed", "retrying"]))
    def start(self, first_outcome):
        """Most runs begin after a first attempt, so that they have steps left for what follows it."""
        run(self._set_up())
        if first_outcome:
            run(self._claim(self.messages[0], REPLICAS[0], is_released=False))
            self.record(0, first_outcome)

    async def _set_up(self):
        await self.database.fetch("delete from open_deliveries", [])
        self.pipeline = await rows.add_pipeline(self.database, {}, {"maxConcurrency": 1000})
        self.subscriber_ids = self.direct_id, _ = list(self.pipeline.subscribers)
        await self._accept()
        await self._split(0)

    async def _accept(self):
        job = await rows.accept(self.database, self.pipeline)
        self.jobs[job.id] = job
        self.pending_ids.add(job.id)

    async def _split(self, number):
        """The splitter's list of subscribers may be older than a deletion."""
        job = pick(self.jobs.values(), number)
        saved = await save_split(self.database, rows.split_of(job, self.subscriber_ids))
        assert saved.job_ids == ([job.id] if job.id in self.pending_ids else [])
        for id_ in self.subscriber_ids if job.id in self.pending_ids else ():
            self.messages.append(ref := DeliveryRef(job.id, id_, 0))
            self.model[job.id, id_] = Delivery("queued", ref)
        self.pending_ids.discard(job.id)

    async def _claim(self, ref, replica_id, *, is_released):
        """Runs the statement twice at once, on two connections."""
        claiming = [
            deliveries.claim_deliveries(self.database, [ref], replica_id, are_released=is_released) for _ in range(2)
        ]
        found = [row for each in await asyncio.gather(*claiming) for row in each]
        if not (delivery := self.current(ref)):
            self.seen.add("a stale message")
            assert found == []
            return
        may_send = is_released or (ref.subscriber_id == self.direct_id and self.may_send_to(ref.subscriber_id))
        delivery.move(*(("sending", replica_id) if may_send else ("held",)))
        assert [(row.state_version, row.is_claimed) for row in found] == [(delivery.ref.state_version, may_send)]
        if may_send:
            self.claims.append(delivery.ref)
            self.untried.append(delivery.ref)

    async def _record(self, record):
        await deliveries.record_attempts(self.database, [record])
        ref = DeliveryRef(record.job_id, record.subscriber_id, record.state_version)
        self.model[ref.job_id, ref.subscriber_id].has_succeeded |= record.next_state == "succeeded"
        if not (delivery := self.current(ref)):
            self.seen.add("a stale record")
            return
        delivery.move(record.next_state)
        if record.next_state == "retrying":
            self.messages.append(delivery.ref)

    def _cancel(self, subscriber_id):
        for delivery in self.in_state("queued", "sending", "retrying", "held", subscriber_id=subscriber_id):
            delivery.move("failed" if delivery.had_failed else "cancelled")

    @precondition(lambda self: len(self.jobs) < MOST_JOBS)
    @rule()
    def accept(self):
        run(self._accept())

    @rule(number=picks)
    def split(self, number):
        run(self._split(number))

    @rule(numbers=st.lists(picks, min_size=1, max_size=3), replica_id=replica_ids)
    def consume(self, numbers, replica_id):
        for number in numbers:
            run(self._claim(pick(self.messages, number), replica_id, is_released=False))

    @precondition(lambda self: self.in_state("held"))
    @rule(replica_id=replica_ids)
    @on_the_loop
    async def release(self, replica_id):
        for id_ in self.subscriber_ids:
            held = self.in_state("held", subscriber_id=id_)
            ended = await holds.end_held_deliveries(self.database, id_, 100)
            assert ended == (0 if self.may_send_to(id_) else len(held))
            for delivery in held if ended else ():
                delivery.move("failed" if id_ in self.pipeline.subscribers else "cancelled")
            async with self.database.session() as session:
                found = await holds.find_candidates(session, [holds.CandidateSearch(id_, 100)])
            refs = sorted(DeliveryRef(each.job_id, id_, each.state_version) for each in found)
            assert refs == sorted(delivery.ref for delivery in self.in_state("held", subscriber_id=id_))
            for ref in refs:
                await self._claim(ref, replica_id, is_released=True)

    @precondition(lambda self: self.untried)
    @rule(number=picks, next_state=st.sampled_from(["succeeded", "failed", "retrying", "held"]))
    def record(self, number, next_state):
        self.untried.remove(ref := pick(self.untried, number))
        delivery = self.model[ref.job_id, ref.subscriber_id]
        delivery.attempts += 1
        self.records.append(rows.attempt(ref, next_state, delivery.attempts))
        run(self._record(self.records[-1]))

    @precondition(lambda self: self.records)
    @rule(number=picks)
    def record_again(self, number):
        run(self._record(pick(self.records, number)))

    @precondition(lambda self: self.claims)
    @rule(number=picks)
    def hold(self, number):
        run(deliveries.hold_deliveries(self.database, [ref := pick(self.claims, number)]))
        if delivery := self.current(ref):
            delivery.move("held")
            self.untried.remove(ref)

    @precondition(lambda self: self.in_state("retrying"))
    @rule(number=picks)
    def hold_retries(self, number):
        run(waiting.hold_retries(self.database, [id_ := pick(self.subscriber_ids, number)]))
        for delivery in self.in_state("retrying", subscriber_id=id_):
            delivery.move("held")

    @precondition(lambda self: self.in_state("sending"))
    @rule(dead_id=replica_ids)
    @on_the_loop
    async def rescue(self, dead_id):
        """The replica only seems dead, so it may still record its attempts."""
        for id_ in REPLICAS:
            await replicas.record_heartbeat(
                self.database, replicas.ReplicaRow(id_, "notifier", "host", 1), replicas.Progress.of(1), {}
            )
        await replicas.delete_replica(self.database, dead_id)
        lost = [delivery for delivery in self.in_state("sending") if delivery.owner == dead_id]
        assert await recovery.rescue_claims_of_dead_replicas(self.database, 600) == len(lost)
        for delivery in lost:
            self.seen.add("a rescue")
            delivery.move("held")

    @precondition(lambda self: self.in_state("retrying"))
    @rule()
    def requeue(self):
        found = run(recovery.requeue_deliveries(self.database, 0, time.time() + 86_400, 100))
        refs = sorted(DeliveryRef(each.job_id, each.subscriber_id, each.state_version) for each in found)
        assert refs == sorted(delivery.ref for delivery in self.in_state("queued", "retrying"))
        for delivery in self.in_state("retrying"):
            delivery.state = "queued"

    @precondition(lambda self: self.in_state("succeeded", "failed", "cancelled"))
    @rule(status=st.sampled_from(["all", "failed", "cancelled", "succeeded"]))
    @on_the_loop
    async def replay(self, status):
        request = BulkRequest(verb="replay", selection=Selection(), deliveries=status)
        async with self.database.transaction() as session:
            effect = await replay_jobs(session, None, list(self.jobs), request)
        ended = {key: d for key, d in self.model.items() if not d.ref and status in ("all", d.status)}
        wanted = sorted(key for key in ended if self.may_send_to(key[1]))
        assert effect.jobs == len({job_id for job_id, _ in wanted})
        for key in wanted:
            self.seen.add("a replay")
            lookup = "select state_version from open_deliveries where job_id = $1 and subscriber_id = $2"
            ((version,),) = await self.database.fetch(lookup, key)
            ended[key].had_failed = ended[key].state == "failed"
            ended[key].state, ended[key].ref = "held", DeliveryRef(*key, version)
            assert ended[key].ref not in self.messages + self.claims

    @precondition(lambda self: self.claims and self.pipeline.subscribers)
    @rule(number=picks, how=st.sampled_from(["switch", "410", "delete"]))
    @on_the_loop
    async def change_subscriber(self, number, how):
        id_ = pick(self.pipeline.subscribers, number)
        if how == "410":
            evidence = Evidence(id_, 0, next(iter(self.jobs)), "HTTP 410 Gone")
            assert await disable_if_enabled(self.database, evidence) == (id_ not in self.disabled_ids)
            self.pipeline.subscribers.update(await get_subscribers(self.database, [id_]))
            self.disabled_ids.add(id_)
            return
        if how == "delete":
            self.pipeline = await rows.delete_subscriber(self.database, self.pipeline, id_)
        else:
            self.disabled_ids ^= {id_}
            self.pipeline = await rows.change_subscriber(
                self.database, self.pipeline, id_, disabled=id_ in self.disabled_ids
            )
        if not self.may_send_to(id_):
            self._cancel(id_)

    @invariant()
    @on_the_loop
    async def no_delivery_is_lost_and_each_has_its_status(self):
        found = await jobs.list_deliveries(self.database, list(self.jobs))
        shown = {(row.job_id, row.subscriber_id): row.status for row in found}
        assert shown == {key: delivery.status for key, delivery in self.model.items()}
        self.seen.update(shown.values())

    @invariant()
    @on_the_loop
    async def each_claim_has_one_owner(self):
        for id_ in REPLICAS:
            owned = sorted(delivery.ref for delivery in self.in_state("sending") if delivery.owner == id_)
            assert sorted(await deliveries.list_claims(self.database, id_)) == owned

    @invariant()
    @on_the_loop
    async def a_jobs_status_says_what_happened_and_it_is_listed_under_no_other(self):
        expected = {job_id: self._status_of(job_id) for job_id in self.jobs}
        assert {job.id: job.status for job in await jobs.summarize_jobs(self.database, list(self.jobs))} == expected
        for status in STATUSES:
            assert await self._listed(status=status) == {job_id for job_id in expected if expected[job_id] == status}

    @precondition(lambda self: self.model)
    @rule(number=picks, names_subscriber=st.booleans())
    @on_the_loop
    async def list_by_delivery(self, number, names_subscriber):
        id_ = pick(self.subscriber_ids, number) if names_subscriber else None
        own = {key: "waiting" if d.ref else d.status for key, d in self.model.items() if id_ in (None, key[1])}
        for status in ("waiting", "succeeded", "failed", "cancelled", *[None] * names_subscriber):
            expected = {job_id for (job_id, _), each in own.items() if status in (None, each)}
            assert await self._listed(subscriber_id=id_, delivery_status=status) == expected

    async def _listed(self, **filters):
        span = selections.IdRange(FIRST_ID, LAST_ID)
        query = await selections.prepare(self.database, Selection(pipeline_id=self.pipeline.id, **filters), span)
        return set(await query.ids(self.database, span, 100))

    def _status_of(self, job_id):
        own = [delivery for key, delivery in self.model.items() if key[0] == job_id]
        if job_id in self.pending_ids:
            return "pending"
        if any(delivery.ref for delivery in own):
            return "processing"
        if any(delivery.state == "failed" for delivery in own):
            return "failed"
        return "completed" if any(delivery.has_succeeded for delivery in own) else "cancelled"


def test_any_order_of_statements_leaves_what_the_model_expects(database):
    seen = set()
    run_machine(lambda: Deliveries(database, seen), settings=settings(max_examples=40, stateful_step_count=40))
    assert seen == {
        *("queued", "sending", "retrying", "held", "succeeded", "failed", "cancelled"),
        *("a stale message", "a stale record", "a rescue", "a replay"),
    }
