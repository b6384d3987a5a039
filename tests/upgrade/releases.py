"""The commits that users may have run. Add each release here."""

import subprocess

from tests.local.foreground import ROOT

RELEASES = ["fea32f17b17c4a1b34657a4a75141538e7a9304c"]


def extract(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=False)
    assert archive.returncode == 0, f"This test needs git's history: run `git fetch --unshallow`. {archive.stderr}"
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder
