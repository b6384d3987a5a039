from hypothesis import given
from hypothesis import strategies as st

from notifier.scheduling.window import MOST_IN_FLIGHT, ConcurrencyWindow
from shared.delivery.policy.outages import FailureStreak, ObservedHealth

FAILING = ObservedHealth(FailureStreak(began_at=0))


def size(window):
    return window.size(total=0, unproven=0)


def answer_while_full(window, answers):
    for _ in range(answers):
        window.used_slots = size(window)
        window.adapt(is_available=True)
    return window


def test_a_busy_window_grows_from_32_by_one_with_each_answer_up_to_256():
    assert [size(answer_while_full(ConcurrencyWindow(), answers)) for answers in (0, 1, 10, 999)] == [32, 33, 42, 256]


def test_a_window_that_is_hardly_used_does_not_grow():
    window = ConcurrencyWindow(used_slots=1)
    for _ in range(100):
        window.adapt(is_available=True)
    assert size(window) <= 34


def test_each_failure_halves_what_answers_have_added():
    window = answer_while_full(ConcurrencyWindow(), 100)
    window.adapt(is_available=False)
    assert size(window) == 32 + 50


def test_max_concurrency_opens_the_window_at_once_but_not_while_the_subscriber_fails():
    assert size(ConcurrencyWindow(max_concurrency=500)) == 500
    assert size(ConcurrencyWindow(max_concurrency=500, health=FAILING)) < 32


def test_hung_requests_narrow_only_the_windows_of_subscribers_that_have_not_answered():
    assert ConcurrencyWindow().size(total=1000, unproven=0) == 32
    assert ConcurrencyWindow().size(total=1000, unproven=200) == 1
    assert ConcurrencyWindow(extra_slots=1).size(total=1000, unproven=200) == 33
    assert ConcurrencyWindow(health=FAILING).size(total=1000, unproven=0) == 1


def test_large_bodies_take_a_bounded_share_whatever_the_limit():
    window = ConcurrencyWindow(used_slots=200, max_concurrency=1000)
    assert (window.admits(1, 2, 0), window.admits(100, 2, 0), ConcurrencyWindow().admits(1000, 2, 0)) == (
        True,
        False,
        True,
    )


@given(slots=st.integers(1, 500), total=st.integers(0, MOST_IN_FLIGHT + 1), extra_slots=st.integers(0, 224))
def test_an_empty_window_admits_any_request_unless_the_replica_is_full(slots, total, extra_slots):
    assert ConcurrencyWindow(extra_slots=extra_slots).admits(slots, total, total) == (total < MOST_IN_FLIGHT)
