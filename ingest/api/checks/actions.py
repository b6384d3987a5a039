"""Refuses actions that are unknown, or whose config is invalid."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import ValidationError

from ingest.api.requests import invalid_request
from ingest.errors import invalid_field
from shared.actions.catalogue import BUILT_IN, step_for
from shared.actions.plugin import installed_plugins
from shared.model.action import Action
from shared.model.pipeline import PipelineSettings

_MOST_TEMPLATE_CHARS = 40_000


def check_action(action: Action, type_field: str, config_field: str) -> None:
    if action.type not in BUILT_IN and action.type not in (plugins := installed_plugins()):
        raise invalid_field(type_field, f"must be one of {', '.join([*BUILT_IN, *sorted(plugins)])}")
    try:
        # The action is read back from inside a pipeline, as it will be stored, because pydantic limits nesting.
        stored = PipelineSettings(name="-", actions=[action]).model_dump_json()
        step_for(PipelineSettings.model_validate_json(stored).actions[0])
    except ValidationError as error:
        raise invalid_request(error, config_field) from None


def check_actions(actions: Sequence[Action], within: str = "", *, name: str = "actions") -> None:
    templates = [str(each.config.get("template")) for each in actions if each.type == "template"]
    if sum(map(len, templates)) > _MOST_TEMPLATE_CHARS and len(templates) > 1:
        raise invalid_field(f"{within}{name}", f"has templates of more than {_MOST_TEMPLATE_CHARS:,} characters in all")
    for index, action in enumerate(actions):
        check_action(action, f"{within}{name}[{index}].type", f"{within}{name}[{index}].config")
