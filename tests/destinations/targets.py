"""What a destination is given for an attempt, made without a database."""

from datetime import UTC, datetime

from shared.delivery.bodies import OutgoingBody
from shared.delivery.targets import Target
from shared.ids import new_id
from shared.model.pipeline import PipelineSettings
from shared.model.subscriber import SubscriberSettings
from shared.signatures import new_secret
from shared.store.configuration.pipelines import StoredPipeline
from shared.store.configuration.subscribers import StoredSubscriber


def target_of(id_=None, **settings):
    pipeline = StoredPipeline(new_id(), "token", PipelineSettings(name="Orders"), {}, datetime.now(UTC))
    subscriber = StoredSubscriber(id_ or new_id(), pipeline.id, SubscriberSettings(**settings), new_secret())
    return Target.of(subscriber, pipeline)


def body_of(data=b"{}", headers=None):
    return OutgoingBody(new_id(), headers or {}, len(data), 1, None, data)
