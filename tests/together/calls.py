"""The calls for pulling and for following an operation."""

from base64 import b64decode

from standardwebhooks import Webhook

from tests.harness.waiting import until


def pull(client, subscriber, **options):
    """Waits for deliveries, and leases them for longer than a test lasts."""
    options = {"waitSeconds": 20, "leaseSeconds": 600} | options
    deliveries = client.call("POST", f"/subscribers/{subscriber['id']}/pull", options)
    assert deliveries
    return deliveries


def ack(client, subscriber, deliveries, **options):
    """Returns the number of attempts that it ended."""
    receipts = [each["receipt"] for each in deliveries]
    return client.call("POST", f"/subscribers/{subscriber['id']}/ack", {"receipts": receipts, **options})["count"]


def verified_body(subscriber, delivery):
    return Webhook(subscriber["secret"]).verify(b64decode(delivery["bodyBase64"]), delivery["headers"])


def operation_of(client, result):
    return client.call("GET", f"/operations/{result['operationId']}")


def completed_operation(client, result):
    until(lambda: operation_of(client, result)["status"] == "completed", 40, lambda: str(operation_of(client, result)))
    return operation_of(client, result)
