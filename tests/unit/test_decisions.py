import random
from functools import partial
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from notifier.destinations.http.statuses import result_of
from shared.broker.topology import DELAY_QUEUES_MS, delay_queue_for
from shared.delivery.policy.outages import ObservedHealth, judge_health
from shared.delivery.policy.releases import choose as choose_with
from shared.delivery.policy.retries import NextState, next_state
from shared.model.limits import SubscriberLimits
from shared.model.subscriber import RetrySchedule
from shared.store.delivering.holds import Candidate
from shared.store.delivering.recovery import QueueState
from shared.timing import Timing
from splitter.upkeep.recovery import lost_before

NOW = 1_000_000_000.0
choose = partial(choose_with, timing=Timing(), jitter=1)


def follows(status, failures=0, kind="direct", retry_after=None, jitter=0):
    return next_state(result_of(status, NOW, 1, None, retry_after), RetrySchedule(), failures, kind, jitter=jitter)


def limits(**fields):
    unset = dict.fromkeys(SubscriberLimits._fields)
    return SubscriberLimits(**unset | {"subscriber_id": "s", "now": NOW} | fields)


def candidates(count, **fields):
    plain = dict.fromkeys(Candidate._fields) | {"is_tried": False, "sending": 0}
    return [Candidate(**plain | {"job_id": str(n)} | fields) for n in range(count)]


def goes_down(*attempts):
    """Takes each failed attempt's end and duration. Returns whether each marks the subscriber down."""
    health, changes = ObservedHealth(), []
    for ended_s, duration_s in attempts:
        result = result_of(503, NOW, duration_s * 1000, None, None)
        health, change = judge_health(health, result, "direct", NOW + ended_s, Timing())
        changes.append(change == "down")
    return changes


def test_the_default_schedule_lasts_about_three_days():
    assert 2.9 < RetrySchedule().length_s() / 86_400 < 3.2


@given(st.integers(0, 22), st.floats(-1, 1))
def test_delays_double_within_their_jitter_and_never_pass_the_maximum(failures, jitter):
    state, counted, delay_s = astuple(follows(500, failures, jitter=jitter))
    assert (state, counted) == ("retrying", failures + 1)
    assert delay_s == pytest.approx(min((1 + jitter / 5) * min(2**failures, 28_800), 28_800))


@pytest.mark.parametrize(
    ("header", "delay_s"),
    [("30", 30), (" 30 ", 30), ("Sun, 09 Sep 2001 01:47:40 GMT", 60), ("99999999", 28_800), ("inf", 28_800)],
)
def test_retry_after_counts_up_to_the_maximum_delay(header, delay_s):
    assert follows(429, retry_after=header).delay_s == delay_s


@given(st.text() | st.sampled_from(["nan", "-5", "Sun, 09 Sep 99999 01:47:40 GMT", "Sun, 01 Jan 1 00:00 +9999"]))
def test_no_retry_after_breaks_the_schedule(header):
    assert 0.8 <= follows(503, retry_after=header).delay_s <= 28_800


def test_a_failed_probe_costs_no_attempt_but_a_last_try_ends_the_delivery():
    assert follows(503, 5, "probe") == NextState("held", 5, 0)
    assert follows(503, 5, "last try").state == "failed"
    assert astuple(follows(400, 5, "probe"))[:2] == ("retrying", 6)


@given(st.floats(0.001, 7 * 86_400))
def test_the_delay_queues_add_up_to_any_wait_and_overshoot_by_less_than_the_shortest(wait_s):
    waited_s = 0
    while waited_s < wait_s:
        waited_s += DELAY_QUEUES_MS[delay_queue_for(wait_s - waited_s)] / 1000
    assert waited_s - wait_s < 0.1001


def test_a_blip_is_not_an_outage_but_a_long_or_lasting_run_is():
    assert goes_down(*[(1, 0)] * 50) == [False] * 49 + [True]
    assert goes_down(*((second, 0) for second in range(10))) == [False] * 9 + [True]
    assert goes_down((15, 15), (15, 15)) == [False, True]


@given(st.floats(0.5, 2000), st.lists(st.tuples(st.floats(0, 0.3), st.integers(0, 300)), max_size=30))
def test_starts_are_never_closer_than_the_rate_allows_whenever_replicas_look(rate, looks):
    state, starts = limits(rate_per_second=rate), []
    for pause_s, room in looks:
        releases, state = choose(state._replace(now=state.now + pause_s), candidates(300), room)
        assert len(releases) <= room
        assert all(release.start_at >= state.now for release in releases)
        starts += [release.start_at for release in releases]
    assert all(later - earlier >= 1 / rate - 1e-6 for earlier, later in pairwise(starts))


def test_looking_often_enough_reaches_the_rate():
    state, count = limits(rate_per_second=200), 0
    for _ in range(200):
        releases, state = choose(state._replace(now=state.now + 0.05), candidates(100), 100)
        count += len(releases)
    assert 2000 <= count <= 2021


@pytest.mark.parametrize(("sending", "released"), [(0, 5), (3, 2), (5, 0), (9, 0)])
def test_what_other_replicas_are_sending_counts_against_max_concurrency(sending, released):
    assert len(choose(limits(max_concurrency=5), candidates(10, sending=sending), 32)[0]) == released


def test_the_probe_is_an_untried_delivery_and_the_next_comes_within_a_minute():
    waiting = [*candidates(3, is_tried=True), *candidates(1, job_id="fresh")]
    (probe,), after = choose(limits(down_since=NOW - 86_400, probe_at=NOW), waiting, 32)
    assert (probe.candidate.job_id, probe.kind) == ("fresh", "probe")
    assert NOW < after.probe_at <= NOW + 60
    assert choose(after, waiting, 32)[0] == []


def test_a_delivery_whose_retry_period_is_over_gets_a_last_try_without_waiting_for_a_probe():
    down = limits(down_since=NOW - 100, probe_at=NOW + 1)
    assert choose(down, candidates(1), 32)[0] == []
    assert choose(down, candidates(1, is_expired=True), 32)[0][0].kind == "last try"


def test_work_is_lost_only_behind_what_came_through_or_if_the_queue_is_empty():
    def lost(consumed_up_to, ready, idle_s, working_on=None):
        return lost_before(QueueState(0, NOW, 0, None, consumed_up_to, working_on), ready, idle_s, Timing())

    hour_ago = NOW - 3600
    assert lost(0, ready=200_000, idle_s=600) < 0
    assert hour_ago - 10 < lost(hour_ago, ready=200_000, idle_s=600) < hour_ago
    assert NOW - 10 < lost(hour_ago, ready=0, idle_s=5) < NOW
    assert lost(hour_ago, ready=0, idle_s=1) < hour_ago
    assert lost(NOW, ready=0, idle_s=5, working_on=hour_ago) < hour_ago


def changes_after(statuses, *, is_untried=True):
    health, changes = ObservedHealth(), []
    for number, status in enumerate(statuses):
        result = result_of(status, NOW, 1, None, None)
        health, change = judge_health(health, result, "direct", NOW + number / 10, Timing(), is_untried=is_untried)
        changes.append(change)
    return set(changes) - {None}


def test_answers_to_deliveries_that_failed_before_never_make_a_subscriber_down():
    assert changes_after([500] * 1000, is_untried=False) == set()


def test_a_subscriber_that_fails_on_nine_in_ten_stays_up_until_it_fails_on_all():
    mixed = [500, 200, *random.Random(1).choices([500, 200], [9, 1], k=5000)]
    assert (changes_after(mixed), changes_after([*mixed, *[500] * 200])) == (set(), {"down"})
