"""Installs Fanpost as a wheel, without the network."""

import subprocess
import sys
import sysconfig
from pathlib import Path


def install(source, folder):
    """Returns the `fanpost` program of a new virtual environment in `folder`."""
    venv, python = folder / "venv", folder / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=source, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    arguments = ["install", "--no-deps", "--no-index", *folder.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", "--python", python, *arguments], check=True)
    # Lends our dependencies, so no network is needed. Python does not follow the editable link that is among them.
    (next(venv.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    found = subprocess.check_output([python, "-I", "-c", "import sql; print(sql.__file__)"], text=True)
    assert Path(found).is_relative_to(venv)
    return venv / "bin/fanpost"
