import uuid

from prometheus_client.parser import text_string_to_metric_families

from tests.harness.waiting import until


def samples(gateway):
    families = text_string_to_metric_families(gateway.request("GET", "/metrics").text)
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if sample.name.startswith("fanpost_")
    }


def test_metrics_count_traffic_and_gain_no_series_from_it(new_gateway):
    gateway = new_gateway(roles=["ingest"])

    def traffic():
        pipeline, key = gateway.pipeline(), {"Idempotency-Key": uuid.uuid4().hex}
        gateway.send(pipeline, headers=key)
        gateway.send(pipeline, headers=key)
        gateway.post({"sourceToken": uuid.uuid4().hex})

    traffic()
    before = samples(gateway)
    for _ in range(4):
        traffic()
    after = until(lambda: (now := samples(gateway))["fanpost_backlog_jobs",] == 5 and now)
    assert after.keys() == before.keys()
    assert after["fanpost_webhooks_accepted_total",] == after["fanpost_webhooks_repeated_total",] == 5
    assert after["fanpost_webhooks_refused_total", "unknown_token"] == 5
    assert (after["fanpost_replicas", "ingest"], after["fanpost_backlog_deliveries", "queued"]) == (1, 0)
