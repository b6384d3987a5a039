"""Traces, as a collector and the subscribers get them."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from shared.broker.topology import JOBS, NOTIFICATIONS
from tests.actions.running import action, mask
from tests.actions.test_every_way_out import PLANTED, found_in, send
from tests.conftest import running_gateway
from tests.destinations.brokers import VirtualHost
from tests.harness.receiver import Receiver, echo, hang
from tests.harness.waiting import until
from tests.production.collector import GrpcCollector, HttpCollector

TRACE_ID, SENDERS_SPAN_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
SENT = {"traceparent": f"00-{TRACE_ID}-{SENDERS_SPAN_ID}-01", "tracestate": "vendor=opaque"}
AT_ONCE = {"initialDelaySeconds": 0}
COLLECTORS_KEY = "Zq9collectorKey4Vb"


@pytest.fixture(scope="module")
def collector():
    with closing(Receiver()) as receiver:
        yield HttpCollector(receiver.endpoint())


@pytest.fixture(scope="module")
def traced(services, collector):
    # The second header lacks its name, and the SDK's own warning about it would quote it.
    environment = collector.environment(OTEL_EXPORTER_OTLP_HEADERS=f"x-key={COLLECTORS_KEY},Bearer {COLLECTORS_KEY}")
    with running_gateway(services, environment=environment) as gateway:
        yield gateway
        assert gateway.errors() == []


def traceparent(span):
    return f"00-{span.trace_id}-{span.id}-01"


def pull(gateway, subscriber, **options):
    (delivery,) = gateway.call("POST", f"/subscribers/{subscriber['id']}/pull", {"waitSeconds": 20, **options})
    return delivery


def ack(gateway, subscriber, delivery, **options):
    gateway.call("POST", f"/subscribers/{subscriber['id']}/ack", {"receipts": [delivery["receipt"]], **options})


def test_one_trace_runs_from_the_sender_to_each_attempt_at_each_kind_of_subscriber(
    traced, collector, receiver, services
):
    endpoint, broker = receiver.endpoint(500, 200), VirtualHost(services.rabbitmq, services.new_virtual_host())
    http = {"url": endpoint.url, "name": "billing", "actions": [action("reshape", expression="{n: body.n}")]}
    queue = broker.subscriber()
    pipeline = traced.pipeline(http, queue, {"pull": True}, retry=AT_ONCE)
    billing, _, puller = pipeline["subscribers"]
    job_id = traced.send(pipeline, {"n": 1}, headers=SENT)
    pulled = [pull(traced, puller)]
    traced.shorten_leases(puller)
    pulled.append(pull(traced, puller))
    ack(traced, puller, pulled[1])
    assert traced.finished(job_id)["status"] == "completed"
    traced.call("POST", f"/jobs/{job_id}/replay", {"subscriberId": billing["id"], "reprocess": True})

    attempts = sorted(collector.wait(job_id, "attempt", 6), key=lambda span: span.attributes["fanpost.attempt"])
    (received,), (split,) = collector.wait(job_id, "receive"), collector.wait(job_id, "split")
    later = [split, *collector.wait(job_id, "prepare", 2), *attempts]
    assert (received.trace_id, received.parent_id) == (TRACE_ID, SENDERS_SPAN_ID)
    assert {(span.trace_id, span.parent_id) for span in later} == {(TRACE_ID, received.id)}
    assert len({span.id for span in later}) == 9
    assert (split.attributes["fanpost.deliveries"], split.resource["service.name"]) == (3, "fanpost")
    got = {
        "http": [request.headers for request in endpoint.requests],
        "amqp": [message.header.properties.headers for message in broker.take(queue["routingKey"])],
        "pull": [delivery["headers"] for delivery in pulled],
    }
    spans = {kind: [span for span in attempts if span.attributes["fanpost.destination"] == kind] for kind in got}
    for kind, failures in {"http": [True, False, False], "amqp": [False], "pull": [True, False]}.items():
        assert [headers["traceparent"] for headers in got[kind]] == list(map(traceparent, spans[kind]))
        assert [span.has_failed for span in spans[kind]] == failures
    assert spans["http"][2].attributes == {
        "fanpost.job.id": job_id,
        "fanpost.pipeline.id": pipeline["id"],
        "fanpost.subscriber.id": billing["id"],
        "fanpost.subscriber.name": "billing",
        "fanpost.destination": "http",
        "fanpost.attempt": 3,
        "fanpost.outcome": "succeeded",
        "fanpost.replay": True,
        "server.address": "127.0.0.1",
        "http.response.status_code": 200,
    }
    assert (collector.requests[0].headers["x-key"], "tracestate" in got["http"][0]) == (COLLECTORS_KEY, False)


def test_the_attempts_traceparent_replaces_a_forwarded_one_but_not_the_subscribers_own(traced, collector, receiver):
    plain, own = receiver.endpoint(), receiver.endpoint()
    pipeline = traced.pipeline(plain, {"url": own.url, "headers": {"Traceparent": "mine"}}, forwardHeaders=["trace*"])
    job_id = traced.send(pipeline, bytes(100_000), content_type="image/png", headers=SENT)
    assert plain.one().headers["traceparent"] in map(traceparent, collector.wait(job_id, "attempt", 2))
    assert (plain.one().headers["tracestate"], own.one().headers["traceparent"]) == (SENT["tracestate"], "mine")


@pytest.mark.parametrize(
    "sent",
    [None, "", f"00-{'0' * 32}-{SENDERS_SPAN_ID}-01", f"ff-{TRACE_ID}-{SENDERS_SPAN_ID}-01", b"\xff\xfe"]
    + [SENT["traceparent"] + end for end in ("-" + "x" * 4000, f",{SENT['traceparent']}")],
    ids=["none", "empty", "zero", "version", "bytes", "long", "two"],
)
def test_without_a_valid_traceparent_a_new_trace_begins_and_tracestate_stays_behind(traced, collector, receiver, sent):
    endpoint, logged = receiver.endpoint(), traced.logs().count('"warning"')
    job_id = traced.send(traced.pipeline(endpoint, forwardHeaders=["trace*"]), headers=SENT | {"traceparent": sent})
    (received,), (attempt,) = collector.wait(job_id, "receive"), collector.wait(job_id, "attempt")
    assert (received.parent_id, attempt.trace_id) == ("", received.trace_id)
    assert received.trace_id != TRACE_ID
    assert endpoint.one().headers["traceparent"].startswith(f"00-{attempt.trace_id}-{attempt.id}-")
    assert ("tracestate" in endpoint.one().headers, traced.logs().count('"warning"')) == (False, logged)


def test_a_trace_that_is_not_sampled_is_passed_on_and_has_no_spans(traced, collector, receiver):
    pipeline = traced.pipeline(endpoint := receiver.endpoint())
    job_id = traced.send(pipeline, headers={"traceparent": f"00-{TRACE_ID}-{SENDERS_SPAN_ID}-00"})
    _, trace_id, _, flags = endpoint.one().headers["traceparent"].split("-")
    traced.finished(job_id)
    later_id = traced.send(pipeline)
    for name in ("receive", "split", "attempt"):
        collector.wait(later_id, name)
    assert (trace_id, flags, collector.spans(job_id)) == (TRACE_ID, "00", [])


def test_a_repeat_has_a_span_that_names_the_first_job(traced, collector):
    pipeline = traced.pipeline()
    job_id = traced.send(pipeline, headers={"Idempotency-Key": "once"})
    traced.post(pipeline, headers={"Idempotency-Key": "once"})
    assert [span.attributes["fanpost.repeat"] for span in collector.wait(job_id, "receive", 2)] == [False, True]


def test_nothing_that_is_exported_holds_a_payload_or_a_secret(traced, collector, receiver):
    url = receiver.endpoint(echo(500)).url.replace("//", f"//user:{PLANTED['password']}@")
    url += f"/{PLANTED['path token']}?sig={PLANTED['query token']}"
    failing = [action("reshape", expression="abs(body.phone)")]
    subscribers = {"url": url, "headers": {"X-Key": PLANTED["header value"]}}, {"pull": True, "actions": failing}
    pipeline = traced.pipeline(
        *subscribers,
        {"pull": True},
        source={"provider": "meta", "secret": PLANTED["source secret"], "verifyToken": PLANTED["verify token"]},
        actions=[mask("email")],
        retry={"maxAttempts": 1},
        forwardHeaders=["*"],
        forwardQuery=True,
    )
    job_id, puller = send(traced, pipeline), pipeline["subscribers"][2]
    ack(traced, puller, pull(traced, puller), error=f"Cannot call {PLANTED['masked later']}")
    headers = SENT | {"tracestate": f"a={PLANTED['moved']}", "X-GitHub-Event": PLANTED["moved"]}
    failed_id = traced.send(traced.pipeline(actions=failing), {"phone": PLANTED["unmoved"]}, headers=headers)
    spans = [*collector.wait(job_id, "attempt", 2), *collector.wait(job_id, "prepare")]
    assert all(span.has_failed for span in [*spans, *collector.wait(failed_id, "split")])
    assert "abs()" in traced.job(failed_id)["error"]
    collector.wait(failed_id, "receive")

    secrets = PLANTED | {
        "signing secret": pipeline["subscribers"][0]["secret"].removeprefix("whsec_"),
        "source token": pipeline["sourceToken"],
        "API key": traced.key,
        "cause": "abs()",
        "collector's key": COLLECTORS_KEY,
        "path": url.split("/")[3],
    }
    assert found_in(b"".join(collector.exports).decode("latin-1"), secrets) == []
    assert "Header format invalid" in traced.logs()
    assert COLLECTORS_KEY not in traced.logs()


def test_a_trace_survives_lost_messages_and_a_killed_notifier(traced, collector, receiver):
    pipeline, splitter, notifier = traced.pipeline(endpoint := receiver.endpoint()), *traced.roles[1:]
    splitter.stop()
    notifier.kill()
    job_id = traced.send(pipeline, headers=SENT)
    for queue, role in ((JOBS, splitter), (NOTIFICATIONS, notifier)):
        until(lambda queue=queue: traced.broker(lambda channel: channel.queue_purge(queue)).message_count)
        role.start()
    (attempt,) = collector.wait(job_id, "attempt")
    assert (attempt.trace_id, endpoint.one().headers["traceparent"]) == (TRACE_ID, traceparent(attempt))


def test_over_grpc_the_standard_variables_apply_and_a_stop_exports_what_is_left(new_gateway):
    with closing(GrpcCollector()) as collector:
        variables = {
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_SERVICE_NAME": "hooks\n",
            "OTEL_BSP_SCHEDULE_DELAY": "600000",
        }
        environment = collector.environment(OTEL_TRACES_SAMPLER="always_on", **variables)
        gateway = new_gateway(roles=["ingest"], environment=environment)
        job_id = gateway.send(gateway.pipeline(), headers={"traceparent": f"00-{TRACE_ID}-{SENDERS_SPAN_ID}-00"})
        gateway.role("ingest").stop()
        (span,) = collector.wait(job_id, "receive")
    assert (span.trace_id, span.resource["service.name"], span.resource["fanpost.role"]) == (
        TRACE_ID,
        "hooks",
        "ingest",
    )


def test_a_collector_that_hangs_holds_up_neither_webhooks_nor_a_stop_and_is_logged_once(new_gateway, receiver):
    collector = HttpCollector(endpoint := receiver.endpoint(hang))
    limits = {
        "OTEL_BSP_MAX_QUEUE_SIZE": "8",
        "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "8",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "3600",
    }
    gateway = new_gateway(roles=["ingest"], environment=collector.environment(**limits))
    gateway.send(pipeline := gateway.pipeline())
    endpoint.wait()
    assert len(gateway.send_many(pipeline, [{}] * 200)) == 200
    assert endpoint.open == 1
    gateway.role("ingest").stop()
    warnings = [line["cause"] for line in gateway.role("ingest").log() if "SDK" in line["event"]]
    assert warnings == ["Queue full, dropping Span."]


def test_a_small_queue_and_a_pasted_whole_url_work_and_a_harmless_warning_names_its_variable(new_gateway, receiver):
    collector = HttpCollector(endpoint := receiver.endpoint())
    environment = collector.environment(
        OTEL_EXPORTER_OTLP_ENDPOINT=f"{endpoint.url}/v1/traces",
        OTEL_BSP_MAX_QUEUE_SIZE="100",
        OTEL_BSP_EXPORT_TIMEOUT="30s",
        OTEL_EXPORTER_OTLP_COMPRESSION="zstd",
    )
    gateway = new_gateway(roles=["ingest"], environment=environment)
    assert "tracing is on" in gateway.logs()
    collector.wait(gateway.send(gateway.pipeline()), "receive")
    assert endpoint.one().target == f"/{endpoint.name}/v1/traces"
    assert "OTEL_BSP_EXPORT_TIMEOUT" in gateway.logs()
    assert "Unsupported compression" in gateway.logs()
    assert "not reaching the collector" not in gateway.logs()


def test_without_tracing_nothing_is_stored_or_added(gateway, receiver):
    job_id = gateway.send(gateway.pipeline(endpoint := receiver.endpoint()), headers=SENT)
    assert "traceparent" not in endpoint.one().headers
    assert gateway.count(f"payloads where job_id = '{job_id}' and traceparent is null") == 1


STARTING = """
import asyncio, json, os, sys
import ingest.main, notifier.main, splitter.main, structlog.testing
from shared.tracing.startup import start_tracing

async def start(variables):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        del os.environ[name]
    os.environ |= variables
    with structlog.testing.capture_logs() as lines:
        assert not start_tracing("ingest", "id")
    assert not any(module for name, module in sys.modules.items() if name.startswith("opentelemetry"))
    print(json.dumps([line["event"] for line in lines]))

*cases, without_extra = json.loads(sys.argv[1])
for variables in cases:
    asyncio.run(start(variables))
sys.modules["opentelemetry"] = None
asyncio.run(start(without_extra))
"""


def test_the_sdk_is_not_imported_unless_it_is_wanted_and_a_mistake_gets_one_line(collector):
    on, ratio = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}, {"OTEL_TRACES_SAMPLER": "traceidratio"}
    cases = [
        ({}, None),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, None),
        (on | {"OTEL_SDK_DISABLED": "True"}, None),
        (on | {"OTEL_TRACES_EXPORTER": "none"}, None),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "127.0.0.1:1"}, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT must look like"),
        (on | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}, "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or"),
        (on | {"OTEL_EXPORTER_OTLP_CERTIFICATE": "/no/such.pem"}, "OTEL_EXPORTER_OTLP_CERTIFICATE cannot be read"),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:port"}, "OTEL_EXPORTER_OTLP_ENDPOINT must look like"),
        (on | {"OTEL_TRACES_EXPORTER": "console"}, "OTEL_TRACES_EXPORTER must be otlp or none"),
        (on | {"OTEL_TRACES_SAMPLER": "ratio"}, "OTEL_TRACES_SAMPLER must be"),
        *((on | ratio | {"OTEL_TRACES_SAMPLER_ARG": each}, "_ARG must be") for each in ("1%", "0,01", "10", "nan")),
        (on | {"OTEL_BSP_MAX_QUEUE_SIZE": "0"}, "OTEL_BSP_MAX_QUEUE_SIZE must be"),
        (on, "pip install 'fanpost[tracing]'"),
    ]
    command = [sys.executable, "-c", STARTING, json.dumps([variables for variables, _ in cases])]
    output = subprocess.check_output(command, env=os.environ, text=True)
    for (_, expected), lines in zip(cases, map(json.loads, output.splitlines()), strict=True):
        assert [expected in line for line in lines] == ([True] if expected else [])
