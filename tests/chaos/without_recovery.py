"""The `fanpost` command with its means of recovery cut out, to show that each fault needs them."""

from fanpost.main import main
from notifier.claims import Claims
from shared.actions import process
from shared.broker import consumer
from shared.broker.link import Link
from shared.store import database
from splitter.recovery import Recovery


async def nothing(*_, **__):
    pass


async def once(work, *_):
    return await work()


async def connect_once(link, prepare=None):
    await link._serve(prepare)


if __name__ == "__main__":
    Recovery.run_once = Claims.give_back_forgotten = consumer._reject = nothing
    Link.run = connect_once
    database.patiently = once
    process._apply = lambda step, draft: step.apply(draft)
    main(prog_name="fanpost")
