import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

from standardwebhooks import Webhook

from tests.actions.running import MASKED, mask
from tests.harness.waiting import until
from tests.team.dump import found_in_database
from tests.team.test_encryption import NEW, OLD, id_of, key_ids

EDITED = 250


class Repeater:
    """Does its work again and again, with the number of the round, until it is closed."""

    def __init__(self, pool, work):
        self._stopping, self._rounds = threading.Event(), 0
        self._running = pool.submit(self._repeat, work)

    def wait_for_a_new_round(self):
        """Afterwards, all that it had begun is over."""
        goal = self._rounds + 2
        until(lambda: self._running.done() or self._rounds >= goal)

    def close(self):
        self._stopping.set()
        self._running.result()

    def _repeat(self, work):
        for self._rounds in count():
            work(self._rounds)
            if self._stopping.wait(0.05):
                return


def replace_each_role(gateway, repeaters, **settings):
    """As a rolling deployment does: a new replica takes the traffic, and then the old one stops."""
    for old in list(gateway.roles):
        gateway.add(old.name, **settings)
        gateway.roles.append(old)  # Requests go to the first ingest in the list.
        gateway.roles.remove(old)
        for each in repeaters:
            each.wait_for_a_new_round()
        old.stop()
        assert gateway.errors() == []
        gateway.roles.remove(old)


def test_a_key_is_rotated_role_by_role_while_webhooks_arrive_and_secrets_are_edited(
    new_gateway, receiver, new_consumer
):
    gateway, consumers = new_gateway(encryption_key=OLD), [new_consumer("http"), new_consumer("amqp")]
    flooded = gateway.pipeline(*(each.settings | {"actions": [mask("card")]} for each in consumers))
    endpoint = receiver.endpoint()
    edited = gateway.pipeline(*(f"{endpoint.url}/{number}" for number in range(EDITED)))
    subscribers = gateway.call("GET", f"/pipelines/{edited['id']}/subscribers", params={"limit": EDITED})
    job_ids, edits = [], {}

    def flood(_):
        job_ids.extend(gateway.send_many(flooded, [{"card": "4242"}] * 16))

    def edit(round_):
        subscriber = subscribers[round_ * 37 % EDITED]
        gateway.change_subscriber(subscriber, headers={"X-Key": (header := f"key of round {round_}")})
        rotated = gateway.call("POST", f"/subscribers/{subscriber['id']}/secret/rotate", {"revokeOld": True})
        edits[subscriber["url"].removeprefix(receiver.url)] = header, rotated["secret"]

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        repeaters = [stack.enter_context(closing(Repeater(pool, work))) for work in (flood, edit)]
        replace_each_role(gateway, repeaters, encryption_key=f"{NEW},{OLD}")
        until(lambda: key_ids(gateway) == [id_of(NEW)])
        replace_each_role(gateway, repeaters, encryption_key=NEW)

    gateway.settled(flooded)
    for consumer, subscriber in zip(consumers, flooded["subscribers"], strict=True):
        requests, webhook = consumer.wait(len(job_ids)), Webhook(subscriber["secret"])
        assert sorted(each.job_id for each in requests) == sorted(job_ids)
        assert [webhook.verify(each.body, each.headers) for each in requests] == [{"card": MASKED}] * len(job_ids)
    assert gateway.finished(gateway.send(edited))["status"] == "completed"
    requests = {each.target: each for each in endpoint.wait(EDITED)}
    for target, (header, secret) in edits.items():
        assert requests[target].headers["x-key"] == header
        assert Webhook(secret).verify(requests[target].body, requests[target].headers) == {}
    secrets = [text for each in edits.values() for text in each]
    assert (found_in_database(gateway.database_url, [id_of(OLD), *secrets]), gateway.errors()) == ([], [])
