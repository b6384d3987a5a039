from standardwebhooks import Webhook


def test_a_webhook_reaches_every_subscriber_signed_and_unchanged(gateway, receiver):
    endpoints = [receiver.endpoint() for _ in range(3)]
    pipeline, body = gateway.pipeline(*endpoints), b'{ "n" :  1 }\n'
    job = gateway.finished(gateway.send(pipeline, body))
    assert job["status"] == "completed"
    assert [attempt["success"] for attempt in job["deliveries"]] == [True] * 3
    for endpoint, subscriber in zip(endpoints, pipeline["subscribers"], strict=True):
        request = endpoint.one()
        assert (request.body, request.job_id) == (body, job["id"])
        assert Webhook(subscriber["secret"]).verify(request.body, request.headers) == {"n": 1}
