"""Applies what a replay asked for to a stopped job whose actions run again. Other jobs pass through unchanged."""

from __future__ import annotations

from dataclasses import replace

from shared.actions.base import Stop
from shared.actions.plan import Plan
from shared.actions.process import Outcome
from shared.store.receiving.pending_jobs import PendingJob

_LEFT_OUT = "The actions had stopped this job, and the replay that ran them again named another subscriber."


def plan_for(job: PendingJob, plan: Plan) -> Plan:
    if job.earlier_status and job.withheld:
        plan = replace(plan, must_mask=True)
    if not job.ignores_when:
        return plan
    routes = [
        route.without_conditions() if job.only_subscriber_id in (None, route.subscriber_id) else route
        for route in plan.routes
    ]
    return replace(plan, routes=tuple(routes))


def narrowed(job: PendingJob, outcome: Outcome) -> Outcome:
    """The other subscribers' deliveries get the job's earlier status, so a later replay of failures finds them."""
    if not (job.only_subscriber_id and job.earlier_status):
        return outcome
    named = tuple(each for each in outcome.recipients if each.subscriber_id == job.only_subscriber_id)
    left_out = Stop(job.earlier_status, _LEFT_OUT)
    others = [(each.subscriber_id, left_out) for each in outcome.recipients if each not in named]
    return outcome._replace(recipients=named, undelivered=(*outcome.undelivered, *others))
