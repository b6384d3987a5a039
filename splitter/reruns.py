"""What a replay asked for, when it had a stopped job's actions run again."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

from shared.actions.base import Stop
from shared.actions.plan import Plan
from shared.actions.process import Outcome

_LEFT_OUT = "The actions had stopped this job, and the replay that ran them again named another subscriber."


class Rerun(NamedTuple):
    """For a job that was not replayed, it changes nothing."""

    only_subscriber_id: str | None
    ignore_when: bool
    earlier_status: Literal["failed", "filtered"] | None

    def plan_from(self, plan: Plan) -> Plan:
        if not self.ignore_when:
            return plan
        routes = [
            route._replace(when=None) if self.only_subscriber_id in (None, route.subscriber_id) else route
            for route in plan.routes
        ]
        return replace(plan, routes=tuple(routes))

    def narrowed(self, outcome: Outcome) -> Outcome:
        """The other subscribers keep the job's earlier status, so a later replay of failures still finds them."""
        if not (self.only_subscriber_id and self.earlier_status):
            return outcome
        named = tuple(each for each in outcome.recipients if each.subscriber_id == self.only_subscriber_id)
        left_out = Stop(self.earlier_status, _LEFT_OUT)
        others = [(each.subscriber_id, left_out) for each in outcome.recipients if each not in named]
        return outcome._replace(recipients=named, undelivered=(*outcome.undelivered, *others))
