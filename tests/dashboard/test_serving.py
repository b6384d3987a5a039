import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", ["/", "/ui", "/ui/"])
def test_the_dashboard_needs_no_key_and_has_a_strict_policy(gateway, path):
    response = requests.get(gateway.url + path, timeout=10)
    assert (response.status_code, response.url) == (200, f"{gateway.url}/ui/")
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "unsafe" not in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", ["/favicon.ico", "/ui/main.js"])
def test_an_unchanged_file_is_not_sent_twice(gateway, path):
    etag = requests.get(gateway.url + path, timeout=10).headers["ETag"]
    assert requests.get(gateway.url + path, headers={"If-None-Match": etag}, timeout=10).status_code == 304


@pytest.mark.parametrize("name", ["missing.js", "core", "..%2F__init__.py"])
def test_only_the_static_files_are_served(gateway, name):
    assert requests.get(f"{gateway.url}/ui/{name}", timeout=10).status_code == 404


def test_every_static_file_is_in_the_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    files = {path.relative_to(ROOT).as_posix() for path in (ROOT / "ingest/dashboard/static").rglob("*.*")}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "ingest/dashboard/static/index.html" in files <= set(wheel.namelist())
