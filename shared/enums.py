"""The names of statuses and roles. They stand apart from the models, so that the CLI has them without pydantic."""

from typing import Literal, get_args

OpenJobStatus = Literal["pending", "processing"]
EndedJobStatus = Literal["completed", "failed", "cancelled", "filtered"]
JobStatus = Literal[OpenJobStatus, EndedJobStatus]
TroubleStatus = Literal["paused", "failing", "down", "disabled"]
SubscriberStatus = Literal["active", TroubleStatus]
PipelineFault = Literal["actions", "signatures"]
DeliveryFilter = Literal["waiting", "retrying", "succeeded", "failed", "cancelled", "unsent"]
SortOrder = Literal["newest", "oldest", "name", "status"]
Verb = Literal["retry", "cancel", "replay", "backfill"]
OperationStatus = Literal["running", "completed", "stopped", "failed"]
RoleName = Literal["ingest", "splitter", "notifier"]

OPEN_JOB_STATUSES: tuple[OpenJobStatus, ...] = get_args(OpenJobStatus)
ENDED_JOB_STATUSES: tuple[EndedJobStatus, ...] = get_args(EndedJobStatus)
ROLE_NAMES: tuple[RoleName, ...] = get_args(RoleName)
