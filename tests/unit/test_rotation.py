from datetime import UTC, datetime

from standardwebhooks import Webhook

from ingest.api.changes.pipeline import blank_pipeline
from ingest.api.changes.secret_rotation import with_secret
from notifier.destinations.http.client import HttpDestination
from shared.delivery.bodies import OutgoingBody
from shared.delivery.targets import Target
from shared.ids import new_id
from shared.model.subscriber import SubscriberSettings
from shared.settings import Settings
from shared.signatures import new_secret
from shared.store.configuration.subscribers import StoredSubscriber
from shared.timing import Timing

HOUR_S = 3600


async def test_each_old_secret_signs_until_its_own_24_hours_are_over(clock, receiver):
    endpoint, secrets = receiver.endpoint(), [new_secret() for _ in range(3)]
    subscriber = StoredSubscriber(new_id(), new_id(), SubscriberSettings(url=endpoint.url), secrets[0])
    for secret in secrets[1:]:
        subscriber = with_secret(subscriber, secret, datetime.fromtimestamp(clock.time(), UTC))
        await clock.advance(HOUR_S)
    target, signing = Target.of(subscriber, blank_pipeline()), []
    async with HttpDestination(Settings(allow_networks="127.0.0.1"), Timing(), clock) as destination:
        for step_s in (22 * HOUR_S - 1, 1, HOUR_S - 1, 1):
            await clock.advance(step_s)
            await destination.send(target, OutgoingBody("job", {}, 2, 0, None, b"{}"))
            signatures = endpoint.requests[-1].headers["webhook-signature"].split()
            now = datetime.fromtimestamp(clock.time(), UTC)
            signing.append([each for each in secrets if Webhook(each).sign("job", now, "{}") in signatures])
    assert signing == [secrets, secrets[1:], secrets[1:], secrets[2:]]
