import html
import json
from collections import Counter
from urllib.parse import quote, quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from shared.body.reading import Body
from shared.jobs.matching import holds, pattern_of
from shared.runtime.traffic import latency_bucket, latency_quantiles_ms
from tests.harness.background import run

WRITERS = [
    str,
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: quote_plus(json.dumps(text)),
    quote,
    quote_plus,
    html.escape,
]
TEXTS = st.text(st.sampled_from("aZ9 _-%+&<'\"\\/.*?[](){}|^$\n\téÖß€日🙂"), min_size=1, max_size=8)


def test_postgresql_and_python_both_find_a_text_in_any_spelling(database):
    @settings(max_examples=200)
    @given(TEXTS, st.sampled_from(WRITERS))
    def check(text, write):
        data, (word, pattern) = write(f"x {text} y").encode(), pattern_of(text)
        matching = "select strpos(t, $2) > 0 and t ~ $3 from lower(encode($1, 'escape') collate \"C\") t"
        assert holds(text, Body(data, None), [])
        assert run(database.fetch(matching, [data, word, pattern]))[0][0]

    check()


@given(st.lists(st.integers(10, 10**7), min_size=1, max_size=50))
def test_a_latency_quantile_is_at_most_a_fifth_below_the_true_one(latencies_ms):
    (slowest,) = latency_quantiles_ms(Counter(map(latency_bucket, latencies_ms)), 1)
    assert 0.8 * max(latencies_ms) <= slowest <= max(latencies_ms)
