from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from notifier.health import Run
from notifier.holds import Candidate, Gate, choose
from notifier.lanes import Lane
from notifier.retries import what_follows
from notifier.sending import Answer
from shared.broker.topology import RUNGS_MS, rung_for
from shared.model.subscriber import Schedule
from splitter.recovery import lost_before

NOW = 1_000_000_000.0


def follows(status, failures=0, purpose="direct", retry_after=None, schedule=None):
    answer = Answer(NOW, 1, status, None if status == 200 else "failed", retry_after=retry_after)
    return what_follows(answer, schedule or Schedule(), failures, purpose, went_down=False)


def gate(**fields):
    return Gate("s", False, False, None, None, 100, None, None, None, NOW)._replace(**fields)


def candidates(count, **fields):
    return [Candidate(str(n), 0, 0, None, False, NOW, None, 0)._replace(**fields) for n in range(count)]


def test_the_default_schedule_lasts_about_three_days():
    assert 2.9 < Schedule().length_s() / 86_400 < 3.2


@given(st.integers(0, 22))
def test_delays_double_within_their_jitter_and_never_pass_the_maximum(failures):
    state, counted, delay_s = follows(500, failures)
    assert (state, counted) == ("retrying", failures + 1)
    assert 0.8 * min(2**failures, 28_800) <= delay_s <= min(1.2 * 2**failures, 28_800)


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
    assert follows(503, 5, "probe") == ("held", 5, 0)
    assert follows(503, 5, "last try").state == "failed"
    assert follows(400, 5, "probe")[:2] == ("retrying", 6)


@given(st.floats(0.001, 7 * 86_400))
def test_the_rungs_add_up_to_any_wait_and_overshoot_by_less_than_the_shortest(wait_s):
    waited_s = 0
    while waited_s < wait_s:
        waited_s += RUNGS_MS[rung_for(wait_s - waited_s)] / 1000
    assert waited_s - wait_s < 0.1001


def test_a_blip_is_not_an_outage_but_a_long_or_lasting_run_is():
    blip, flood, lasting, hung = (Run(NOW) for _ in range(4))
    assert not any(blip.extend(NOW + 1, 0) for _ in range(49))
    assert [flood.extend(NOW, 0) for _ in range(50)][-1]
    assert [lasting.extend(NOW + second, 0) for second in range(10)] == [False] * 9 + [True]
    assert [hung.extend(NOW + 15, 15) for _ in range(2)] == [False, True]


@given(st.floats(0.5, 2000), st.lists(st.tuples(st.floats(0, 0.3), st.integers(0, 300)), max_size=30))
def test_slots_are_never_closer_than_the_rate_allows_whenever_replicas_look(rate, looks):
    state, slots = gate(rate_per_second=rate), []
    for pause_s, room in looks:
        releases, state = choose(state._replace(now=state.now + pause_s), candidates(300), room)
        assert len(releases) <= room
        assert all(release.slot_at >= state.now for release in releases)
        slots += [release.slot_at for release in releases]
    assert all(later - earlier >= 1 / rate - 1e-6 for earlier, later in pairwise(slots))


def test_looking_often_enough_reaches_the_rate():
    state, count = gate(rate_per_second=200), 0
    for _ in range(200):
        releases, state = choose(state._replace(now=state.now + 0.05), candidates(100), 100)
        count += len(releases)
    assert 2000 <= count <= 2021


@pytest.mark.parametrize(("sending", "released"), [(0, 5), (3, 2), (5, 0), (9, 0)])
def test_what_other_replicas_are_sending_counts_against_max_concurrency(sending, released):
    assert len(choose(gate(max_concurrency=5), candidates(10, sending=sending), 32)[0]) == released


def test_the_probe_is_the_least_tried_delivery_and_the_next_comes_within_a_minute():
    waiting = [*candidates(3, attempts=4), Candidate("fresh", 0, 0, None, False, NOW, None, 0)]
    (probe,), after = choose(gate(down_since=NOW - 86_400, probe_at=NOW), waiting, 32)
    assert (probe.candidate.job_id, probe.purpose) == ("fresh", "probe")
    assert NOW < after.probe_at <= NOW + 60
    assert choose(after, waiting, 32)[0] == []


def test_time_spent_paused_does_not_use_up_a_schedule():
    old = candidates(1, created_at=NOW - 1000)
    assert choose(gate(down_since=NOW - 99, probe_at=NOW + 1), old, 32)[0] == []
    assert choose(gate(down_since=NOW - 100, probe_at=NOW + 1), old, 32)[0][0].purpose == "last try"


def test_hung_requests_narrow_only_the_windows_of_subscribers_that_have_not_answered():
    assert Lane().window(total=1000, on_trust=0) == 32
    assert Lane().window(total=1000, on_trust=200) == 1
    assert Lane(earned=1).window(total=1000, on_trust=200) == 33
    assert Lane(run=Run(NOW)).window(total=1000, on_trust=0) == 1


def test_large_bodies_take_a_bounded_share_whatever_the_limit():
    lane = Lane(in_flight=200, max_concurrency=1000)
    assert (lane.admits(1, 2, 0), lane.admits(100, 2, 0), Lane().admits(1000, 2, 0)) == (True, False, True)


def test_work_is_lost_only_behind_what_came_through_or_if_the_queue_is_empty():
    now = datetime.fromtimestamp(NOW, UTC)
    hour_ago = now - timedelta(hours=1)
    assert lost_before(now, None, ready=200_000, still_s=600) is None
    assert hour_ago - timedelta(seconds=10) < lost_before(now, hour_ago, ready=200_000, still_s=600) < hour_ago
    assert now - timedelta(seconds=10) < lost_before(now, hour_ago, ready=0, still_s=5) < now
    assert lost_before(now, hour_ago, ready=0, still_s=1) < hour_ago
