import asyncio

from shared.runtime.replica import Replica
from shared.settings import Settings
from shared.timing import Timing
from tests.harness.clock import settle


async def test_health_is_503_once_a_loop_has_died():
    settings = Settings(database_url="postgresql://127.0.0.1:9/unused", amqp_url="amqp://127.0.0.1:9/")
    replica, may_die = Replica("notifier", settings, Timing()), asyncio.Event()

    async def loop():
        await may_die.wait()
        raise RuntimeError

    replica.start(loop())
    await settle()
    assert (await replica.health(None)).status == 200
    may_die.set()
    await settle()
    assert (await replica.health(None)).status == 503
