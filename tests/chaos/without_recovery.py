"""A role with its means of recovery cut out, to show that each fault needs them."""

from shared.actions import steps
from shared.broker import consumer
from shared.broker.reconnecting import ReconnectingChannel
from shared.delivery.claims import Claims
from shared.store import database
from splitter.splitter import Splitter
from splitter.upkeep.recovery import Recovery
from tests.harness.role import main


async def nothing(*_, **__):
    pass


async def once(work, *_):
    return await work()


async def connect_once(link, prepare=None):
    await link._serve(prepare)


def replace(owner, name, value):
    """Fails if the attribute has been renamed, since the trial would then run with recovery intact."""
    assert hasattr(owner, name), f"{owner.__name__} has no {name}"
    setattr(owner, name, value)


if __name__ == "__main__":
    replace(Recovery, "run_once", nothing)
    replace(Splitter, "scan", nothing)
    replace(Claims, "hold_orphans", nothing)
    replace(consumer, "_reject", nothing)
    replace(ReconnectingChannel, "run", connect_once)
    replace(database, "retry_while_unavailable", once)
    replace(steps, "_apply", lambda step, draft: step.apply(draft))
    main()
