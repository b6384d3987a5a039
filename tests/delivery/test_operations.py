import os
import re
import shutil
from pathlib import Path

import requests
import trustme

from fanpost.local.ports import claim_port
from tests.harness.gateway import Gateway
from tests.harness.services import Services, query

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/how-to/monitor.md").read_text() + (ROOT / "docs/reference/metrics.md").read_text()


def test_both_services_can_be_reached_over_tls(receiver, tmp_path):
    authority, port = trustme.CA(), claim_port()
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(identity := tmp_path / "server.pem")
    config = f"listeners.ssl.1 = 127.0.0.1:{port}\nssl_options.certfile = {identity}\nssl_options.keyfile = {identity}"
    with Services(tmp_path, config) as services:
        postgres = services.postgres
        for name in ("server.crt", "server.key"):
            shutil.copy(identity, copy := postgres.data / name)
            copy.chmod(0o600)
            os.chown(copy, postgres.data.stat().st_uid, -1)
        query(postgres.url, "alter system set ssl = on")
        postgres.start()
        database_url = f"{postgres.url}?sslmode=verify-full&sslrootcert={trusted}"
        amqp_url = services.rabbitmq.url.replace("amqp:", "amqps:").replace(f":{services.rabbitmq.port}/", f":{port}/")
        with Gateway(database_url, f"{amqp_url}?cafile={trusted}", tmp_path) as gateway:
            assert gateway.finished(gateway.send(gateway.pipeline(receiver.endpoint())))["status"] == "completed"
            assert gateway.count("pg_stat_ssl where not ssl") == 0
            assert set(services.rabbitmq.ctl("list_connections", "ssl", "--no-table-headers").split()) == {"true"}


def test_the_manual_names_every_metric_and_the_alert_rules_name_no_other(gateway):
    def offered():
        pages = [gateway.request("GET", "/metrics")] + [
            requests.get(f"{role.url}/metrics") for role in gateway.roles[1:]
        ]
        return set(re.findall(r"# TYPE (fanpost_\w+)", "".join(page.text for page in pages)))

    def named(path):
        return set(re.findall(r"fanpost_[a-z_]+", (ROOT / path).read_text()))

    metrics = {name for name in offered() if not name.endswith("_created")}
    assert named("docs/reference/metrics.md") == metrics
    assert set() < named("deploy/prometheus/alert-rules.yml") <= metrics
