"""The commands that carry out the API's advice. They hold only ids, so no user's text reaches a shell through them."""

from __future__ import annotations

from fanpost.client.api import Record

_COMMANDS = {
    "retry": "retry {job}{narrowed}",
    "cancel": "cancel {job}{narrowed}",
    "replay": "replay {job}{narrowed}",
    "replayAll": "replay {job} --all",
    "reprocess": "replay {job}{narrowed} --reprocess",
    "resume": "subscribers resume {subscriber}",
    "enable": "subscribers enable {subscriber}",
    "editSubscriber": "subscribers update {subscriber} {setting}",
    "editPipeline": "export {pipeline} > pipeline.yaml  # Edit the actions there, then: fanpost apply pipeline.yaml",
    "addSubscriber": "subscribers add {pipeline} URL",
    "openJob": "jobs show {other_job}",
}


def helpful_commands(job: Record, advice: Record) -> list[str]:
    """Returns them in the order in which to run them. A word in capitals is for the user to fill in."""
    subscriber_id = advice["subscriberId"]
    statuses = {each["subscriberId"]: each["status"] for each in job["subscribers"]}
    values = {
        "job": job["id"],
        "pipeline": job["pipelineId"],
        "subscriber": subscriber_id,
        "narrowed": f" --subscriber {subscriber_id}" if subscriber_id else "",
        "setting": "--when JMESPATH" if statuses.get(subscriber_id) == "filtered" else "--url URL",
        "other_job": advice["jobId"],
    }
    actions = [each for each in advice["actions"] if each in _COMMANDS and (each != "openJob" or advice["jobId"])]
    return [f"fanpost {_COMMANDS[action].format(**values)}" for action in actions]
