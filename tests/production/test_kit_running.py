"""The deployment kit's commands and settings as plain processes, and its queries in a Prometheus that scrapes them."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import requests
import yaml

from fanpost.local.ports import claim_port
from fanpost.local.readiness import responds
from shared.settings import SECRET_SETTINGS, Settings
from tests.harness.client import Client
from tests.harness.gateway import ROOT
from tests.harness.waiting import until
from tests.local.foreground import FANPOST, environment, fanpost
from tests.production.kit import AUTOSCALED, KIT, PLATFORMS, RULES, pod_of, program, resource
from tests.team.keys import new_key

KNOWN = {f"FANPOST_{name}".upper() for name in [*Settings.model_fields, *(f"{each}_file" for each in SECRET_SETTINGS)]}


@contextmanager
def deployed(processes, services, folder):
    """Yields the API, and each role's URLs by the port that the kit gives it. Every port is replaced by a free one."""
    secrets = {"database-url": services.databases.migrated(), "amqp-url": services.new_virtual_host()}
    for name, secret in (secrets | {"encryption-key": "0123456789abcdef"}).items():
        (folder / name).write_text(f"{secret}\n")
    urls, running = {}, []
    with ExitStack() as stack:
        stack.callback(services.drop, *secrets.values())
        for role, process in processes.items():
            assert process.environment.keys() <= KNOWN
            given = {name: value.replace("/etc/fanpost", str(folder)) for name, value in process.environment.items()}
            ports = {name: str(claim_port()) for name in given if name.endswith("_PORT")}
            urls[role] = {given[name]: f"http://127.0.0.1:{port}" for name, port in ports.items()}
            given |= ports | {"FANPOST_HOST": "127.0.0.1", "FANPOST_ALLOW_NETWORKS": "127.0.0.0/8"}
            command = [FANPOST, *process.command[1:]]
            running.append(stack.enter_context(subprocess.Popen(command, env=environment(folder, **given))))
            stack.callback(running[-1].terminate)
        until(lambda: all(responds(f"{url}/ready") for each in urls.values() for url in each.values()), 60)
        yield Client(urls["ingest"]["3000"], fanpost(folder, "key", **given).stdout.strip()), urls
    assert [each.returncode for each in running] == [0, 0, 0]


def test_the_pods_deliver_answer_their_probes_and_publish_no_api(services, receiver, tmp_path):
    with deployed(PLATFORMS["in_kubernetes"], services, tmp_path) as (api, urls):
        named = {}
        for role in urls:
            (container,) = pod_of(role)["containers"]
            named |= {each["name"]: urls[role][str(each["containerPort"])] for each in container["ports"]}
            for probe in (container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")):
                assert responds(named[probe["port"]] + probe["path"])
        public, endpoint = Client(named["webhooks"], api.key), receiver.endpoint()
        assert public.send(api.pipeline(endpoint)) == endpoint.one().job_id
        assert public.request("GET", "/pipelines").status_code == 404
        for scraped in resource(AUTOSCALED / "pod-monitor.yaml", "PodMonitor")["spec"]["podMetricsEndpoints"]:
            assert (
                Client(named[scraped["port"]], api.key if "authorization" in scraped else "")
                .request("GET", "/metrics")
                .ok
            )


@contextmanager
def prometheus(api, urls, folder):
    """Runs the kit's configuration with other ports and a short interval. Yields a function that runs a query."""
    shutil.copytree(KIT / "prometheus", folder)
    (folder / "fanpost-monitor.key").write_text(f"{new_key(api, 'monitor').key}\n")
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "500ms"
    for job, scraped in zip(
        config["scrape_configs"], ([api.url], [urls["splitter"]["%i"], urls["notifier"]["%i"]]), strict=True
    ):
        targets = [each.removeprefix("http://") for each in scraped]
        job["static_configs"] = [{"targets": targets, "labels": {"namespace": "fanpost"}}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{claim_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def query(expression):
        answer = requests.get(f"http://{address}/api/v1/query", {"query": expression}, timeout=30).json()
        assert answer["status"] == "success", (expression, answer)
        return [each for each in answer["data"]["result"] if each["value"][1] != "NaN"]

    with subprocess.Popen([program("prometheus"), *options], cwd=folder) as process:
        try:
            until(lambda: responds(f"http://{address}/-/ready"), 60)
            yield query
        finally:
            process.kill()


def test_every_query_of_the_kit_finds_data_in_a_prometheus_that_scrapes_the_units(services, receiver, tmp_path):
    panels = json.loads((KIT / "grafana/fanpost.json").read_text())["panels"]
    queries = [each["expr"].replace("$__rate_interval", "1m") for panel in panels for each in panel.get("targets", ())]
    queries += [resource(AUTOSCALED / "scaled-object.yaml", "ScaledObject")["spec"]["triggers"][0]["metadata"]["query"]]
    queries += re.findall(r"```promql\n(.*?)```", (ROOT / "docs/how-to/monitor.md").read_text(), re.DOTALL)
    # A rule finds nothing while all is well, so it is run without its threshold.
    queries += [re.sub(r" (>|==) \d+|^absent", "", rule["expr"]) for rule in RULES]
    with (
        deployed(PLATFORMS["in_systemd"], services, tmp_path) as (api, urls),
        prometheus(api, urls, tmp_path / "prometheus") as query,
    ):
        paused = {"url": receiver.endpoint().url, "paused": True}
        name, once = 'Bücher "a\\b"', {"maxAttempts": 1}
        orders = api.pipeline(receiver.endpoint(), receiver.endpoint(400), paused, name=name, retry=once)
        failing = api.pipeline(actions=[{"type": "validate", "config": {"schema": {"required": ["id"]}}}])
        signed = api.pipeline(source={"provider": "github", "secret": "secret"})

        def all_find_data():
            assert [api.post(each).status_code for each in (orders, failing, signed)] == [202, 202, 401]
            queries[:] = [each for each in queries if not query(each)]
            return not queries

        until(all_find_data, 60, lambda: queries, 0.5)
        assert name in {each["metric"]["name"] for each in query("fanpost_pipeline_info")}
        assert len(query("up == 1")) == 3
