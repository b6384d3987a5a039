import html
import json
from collections import Counter
from dataclasses import replace
from urllib.parse import quote, quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from shared.body.reading import Body
from shared.ids import FIRST_ID, LAST_ID
from shared.jobs.matching import holds, pattern_of
from shared.model.action import Action
from shared.model.filters import Selection
from shared.runtime.traffic import latency_bucket, latency_quantiles_ms
from shared.store.history.selections import IdRange, prepare
from shared.store.receiving.pending_jobs import save_split
from tests.harness.background import run
from tests.store import rows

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


async def test_a_job_with_a_late_mask_is_checked_whatever_the_text(database):
    pipeline, span = await rows.add_pipeline(database), IdRange(FIRST_ID, LAST_ID)

    async def accept_after(action):
        nonlocal pipeline
        settings = pipeline.settings.model_copy(update={"actions": [*pipeline.settings.actions, action]})
        pipeline = await rows.save(database, pipeline, replace(pipeline, settings=settings))
        await save_split(database, rows.split_of(job := await rows.accept(database, pipeline), []))
        return job.id

    enrich = Action(type="enrich", config={"addTimestamp": True})
    before_the_mask = await accept_after(enrich)
    await accept_after(Action(type="mask", config={"fields": ["pin"]}))
    await accept_after(enrich)
    pending = await rows.accept(database, pipeline)
    query = await prepare(database, Selection(), span)
    scan = await query.scan(database, span, pattern_of("absent"), [], limit=10, most_bytes=1000)
    assert scan.job_ids == [pending.id, before_the_mask]
