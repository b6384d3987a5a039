"""The deployment kit's files, each checked by the tool that is made for it."""

import re
import shutil
import subprocess
import tomllib

import pytest
import yaml

from shared.model.subscriber import SubscriberSettings
from tests.harness.gateway import ROLES, ROOT
from tests.local.foreground import FANPOST
from tests.production.kit import AUTOSCALED, BASE, KIT, PLATFORMS, RULES, UNITS, pod_of, program, resource


def check(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_manifests_fit_the_schemas_of_the_oldest_supported_kubernetes():
    files = [BASE / each for each in resource(BASE / "kustomization.yaml", "Kustomization")["resources"]]
    assert check("kubernetes-validate", "--strict", "--kubernetes-version=1.27", *files).count("passed") == 8


@pytest.mark.parametrize("folder", [BASE, AUTOSCALED])
def test_a_kustomization_names_every_manifest_beside_it(folder):
    named = {
        (folder / each).resolve() for each in resource(folder / "kustomization.yaml", "Kustomization")["resources"]
    }
    assert named - {BASE} == set(folder.iterdir()) - {folder / "kustomization.yaml"}


@pytest.mark.parametrize("role", ROLES)
def test_a_container_runs_read_only_as_the_user_of_the_image(role):
    pod = pod_of(role)
    assert f"\nUSER {pod['securityContext']['runAsUser']}\n" in (ROOT / "Dockerfile").read_text()
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_stopping_notifier_may_wait_for_the_slowest_subscriber(platform):
    longest_s = SubscriberSettings.model_json_schema()["properties"]["timeoutSeconds"]["maximum"]
    assert PLATFORMS[platform]["notifier"].grace_s > longest_s


def test_systemd_finds_nothing_to_say_about_the_units(tmp_path):
    shutil.copytree(UNITS, tmp_path, dirs_exist_ok=True)
    for unit in (units := list(tmp_path.glob("*.service"))):
        unit.write_text(unit.read_text().replace("/opt/fanpost/bin/fanpost", FANPOST))
    said = check("systemd-analyze", "verify", *(str(each).replace("@.", "@3020.") for each in units))
    assert "fanpost" not in said  # It also speaks of the machine's own units.


def test_the_alert_rules_pass_their_tests_and_each_is_tested():
    tests = KIT / "prometheus/alert-rules.test.yml"
    check("promtool", "test", "rules", tests)
    assert set(re.findall(r'alertname="(\w+)"', tests.read_text())) == {rule["alert"] for rule in RULES}


def test_each_alert_is_explained_in_the_entry_of_the_runbook_that_it_names():
    entries = [each.split("\n", 1) for each in (ROOT / "docs/runbook.md").read_text().split("\n## ")[1:]]
    explained = {
        alert: f"docs/runbook.md#{title.lower().replace(' ', '-')}"
        for title, text in entries
        for alert in re.findall(r"`(Fanpost\w+)`", text)
    }
    assert explained == {rule["alert"]: rule["annotations"]["runbook"] for rule in RULES}


def test_the_image_is_built_from_every_package_of_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {*wheel["packages"], *wheel.get("force-include", ()), project["project"]["readme"], "constraints.txt"}
    assert needed <= set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


def test_compose_bounds_every_log_and_keeps_each_image_in_one_series():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert all({"max-size", "max-file"} <= each["logging"]["options"].keys() for each in services.values())
    assert re.fullmatch(r"postgres:\d+", services["postgres"]["image"])
    assert re.fullmatch(r"rabbitmq:\d+\.\d+-management", services["rabbitmq"]["image"])
