"""What else is in the environment, on the import path or in the working directory."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from shared.settings import SetupError, load_settings
from tests.local.foreground import ROOT, Up, delivers, environment, fanpost
from tests.local.installing import install

WHEEL = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
PACKAGES = sorted(set(WHEEL["packages"]) - {"fanpost"})


def service_variables(prefix, host="10.0.0.1"):
    """What Kubernetes gives each container for a Service with one named port. The address is never dialled."""
    link = f"tcp://{host}:80"
    port = {"": link, "_PROTO": "tcp", "_PORT": "80", "_ADDR": host}
    service = {"SERVICE_HOST": host, "SERVICE_PORT": "80", "SERVICE_PORT_HTTP": "80", "PORT": link}
    names = service | {f"PORT_80_TCP{suffix}": value for suffix, value in port.items()}
    return {f"{prefix}_{name}": value for name, value in names.items()}


def plant_namesakes(folder):
    for package in PACKAGES:
        (folder / package).mkdir(parents=True)
        (folder / package / "__init__.py").write_text(f"raise SystemExit('another {package} was imported')")


@pytest.mark.parametrize("link", ["tcp://10.0.0.1:80", "udp://10.0.0.1:53", "sctp://10.0.0.1:9", "tcp://[fd00::1]:80"])
def test_a_services_address_in_a_port_setting_counts_as_unset(monkeypatch, link):
    monkeypatch.setenv("FANPOST_PORT", link)
    monkeypatch.setenv("FANPOST_METRICS_PORT", link)
    settings = load_settings()
    assert (settings.port, settings.metrics_port) == (3000, None)


@pytest.mark.parametrize("value", ["http://localhost:4000", "localhost:4000", "tcp://4000"])
def test_any_other_address_in_a_port_setting_is_refused(monkeypatch, value):
    monkeypatch.setenv("FANPOST_PORT", value)
    with pytest.raises(SetupError, match="FANPOST_PORT is invalid"):
        load_settings()


def test_importing_fanpost_pins_its_packages_and_leaves_other_imports_alone(tmp_path):
    plant_namesakes(tmp_path)
    (tmp_path / "bench.py").touch()  # The checkout has a package of this name, which is no part of Fanpost.
    names = ", ".join([*PACKAGES, "bench"])
    code = f"""
import sys
before = list(sys.path)
import fanpost, {names}
assert sys.path == before
for module in ({names}):
    print(module.__file__)
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment(tmp_path), text=True)
    ours = [ROOT / package / "__init__.py" for package in PACKAGES]
    assert list(map(Path, printed.splitlines())) == [*ours, tmp_path / "bench.py"]


def test_the_wheel_works_outside_the_checkout_beside_services_and_packages_of_the_same_names(tmp_path):
    program = install(ROOT, tmp_path)
    plant_namesakes(tmp_path)
    plant_namesakes(tmp_path / "elsewhere")
    variables = {"PYTHONPATH": str(tmp_path / "elsewhere")}
    for prefix in ("FANPOST", "FANPOST_METRICS", "FANPOST_RABBITMQ"):
        variables |= service_variables(prefix)
    with Up(tmp_path, program=program, **variables) as up:
        assert delivers(up.ready().url, up.key)
        for command in ("key", "migrate", "status", "export", "doctor"):
            done = fanpost(tmp_path, command, program=program, **variables)
            assert done.returncode == 0, done.stdout + done.stderr
        assert f"{up.url} is ready" in done.stdout
        assert "no setting" not in done.stdout
        up.process.terminate()
        assert up.exit_code() == 0
        assert up.children() == []
