"""Fills in the generated regions of the pages.

A region starts with `<!-- generated: NAME ARGUMENT… -->` and ends with `<!-- end -->`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from ingest.api.file_schema import file_schema_text
from scripts.reference import api, commands, metrics, presets, settings

DOCS = Path(__file__).parents[2] / "docs"

_REGION = re.compile(r"^(<!-- generated: ([^\n]+?) -->)\n.*?^<!-- end -->$", re.DOTALL | re.MULTILINE)
_GENERATORS: dict[str, Callable[..., str]] = {
    "action": api.action_config,
    "answer": api.answer_fields,
    "audit-actions": api.audit_actions,
    "calls": api.calls,
    "fields": api.request_fields,
    "job-filters": api.job_filters,
    "commands": commands.commands,
    "metrics": metrics.metrics,
    "presets": presets.presets,
    "preset-times": presets.times,
    "signable": presets.signable,
    "settings": settings.settings,
}


def outdated_files() -> dict[Path, str]:
    """Returns the text that each file should have, for those that have another."""
    texts = {path: _REGION.sub(_filled, path.read_text("utf-8")) for path in sorted(DOCS.glob("reference/*.md"))}
    texts[DOCS / "pipelines.schema.json"] = file_schema_text()
    return {path: text for path, text in texts.items() if text != path.read_text("utf-8")}


def _filled(region: re.Match[str]) -> str:
    name, *arguments = region[2].split()
    return f"{region[1]}\n\n{_GENERATORS[name](*arguments)}\n\n<!-- end -->"
