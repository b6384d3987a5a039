"""The commands that carry out the API's advice. They hold only ids, so no user's text reaches a shell through them."""

from __future__ import annotations

from fanpost.client.api import Record
from fanpost.client.calling_key import CallingKey
from shared.enums import KeyRole

_COMMANDS: dict[str, tuple[KeyRole, str]] = {
    "retry": ("operator", "retry {job}{narrowed}"),
    "cancel": ("operator", "cancel {job}{narrowed}"),
    "replay": ("operator", "replay {job}{narrowed}"),
    "replayAll": ("operator", "replay {job} --all"),
    "reprocess": ("operator", "replay {job}{narrowed} --reprocess"),
    "resume": ("operator", "subscribers resume {subscriber}"),
    "enable": ("admin", "subscribers enable {subscriber}"),
    "editSubscriber": ("admin", "subscribers update {subscriber} {setting}"),
    "editPipeline": (
        "admin",
        "export {pipeline} > pipeline.yaml  # Edit the actions there, then: fanpost apply pipeline.yaml",
    ),
    "addSubscriber": ("admin", "subscribers add {pipeline} URL"),
    "openJob": ("viewer", "jobs show {other_job}"),
}


def helpful_commands(job: Record, advice: Record, key: CallingKey) -> list[str]:
    """Returns them in the order in which to run them. A word in capitals is for the user to fill in."""
    subscriber_id = advice["subscriberId"]
    delivery = next((each for each in job["subscribers"] if each["subscriberId"] == subscriber_id), None)
    values = {
        "job": job["id"],
        "pipeline": job["pipelineId"],
        "subscriber": subscriber_id,
        "narrowed": f" --subscriber {subscriber_id}" if subscriber_id else "",
        "setting": delivery and _setting_at_fault(delivery),
        "other_job": advice["jobId"],
    }
    is_possible = {"openJob": advice["jobId"], "editSubscriber": values["setting"]}
    actions = [each for each in advice["actions"] if each in _COMMANDS and is_possible.get(each, True)]
    commands = (_COMMANDS[action] for action in actions)
    return [f"fanpost {command.format(**values)}{key.caveat(role, '  # ')}" for role, command in commands]


def _setting_at_fault(delivery: Record) -> str | None:
    """Returns None for a failed attempt of a subscriber that pulls, since its client is what needs mending."""
    from shared.model.urls import PULL

    if delivery["status"] == "filtered" and (delivery["reason"] or "").startswith("when:"):
        return "--when JMESPATH"
    has_ended_unsent = delivery["status"] in ("failed", "filtered") and not delivery["attempts"]
    if has_ended_unsent and delivery["subscriberStatus"] != "disabled":
        return "--action TYPE=JSON"
    return None if delivery["subscriberUrl"] == PULL else "--url URL"
