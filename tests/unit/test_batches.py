import asyncio

from shared.concurrency.batching import Batcher
from tests.harness.background import run


def test_items_share_a_batch_and_a_bad_one_fails_alone():
    batches = []

    async def invert(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    async def submit():
        batcher = Batcher(invert, size=4)
        return await asyncio.gather(*map(batcher.submit, [1, 2, 0, 4, 5]), return_exceptions=True)

    results = run(submit())
    assert isinstance(results.pop(2), ZeroDivisionError)
    assert results == [1, 0.5, 0.25, 0.2]
    assert batches[0] == [1, 2, 0, 4]
