// Whether a subscriber works, since when, why not, and what waits for it.
import { withQuery } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { age, backlogOf, count, duration, plural, time } from "../../core/format.js";
import { badge, facts, figure, link, muted, toneOf } from "../blocks.js";
import { limitsOf } from "./columns.js";

const ADVICE = {
  failing: "Its recent attempts mostly fail. Saving a corrected URL or header retries what waits.",
  down: "Its deliveries wait without spending attempts. One is tried at least every minute, until it answers.",
  disabled: "New deliveries fail without a request. Enable it, and then backfill what it missed.",
  paused: "Its deliveries wait until you resume it.",
};

const moment = (at) => at && [time(at), muted(` ${age(at)} ago`)];

export const jobsOf = ({ id }, filters) => withQuery("/jobs", { subscriberId: id, ...filters });

export function subscriberHealth(subscriber, { waiting, oldestJobId }) {
  const { status, cause, downSince, health } = subscriber;
  return [
    facts([
      ["Status", badge(status)],
      downSince ? ["Down since", moment(downSince)] : ["Failing since", moment(health.failingSince)],
      ["Last success", moment(health.lastSuccessAt) ?? "None yet"],
      ["Last failure", moment(health.lastFailureAt)],
      ["Last error", health.lastError !== cause && health.lastError],
      ["Limits", limitsOf(subscriber)],
    ]),
    ADVICE[status] && h("div", { class: `callout ${toneOf(status)}` },
      cause && h("p", null, h("b", null, cause)), ADVICE[status]),
    waiting && h("p", null, link(`/jobs/${oldestJobId}`, "The oldest delivery"), ` waits. ${waiting.message}`,
      waiting.until && [" It is next looked at on ", time(waiting.until), "."]),
  ];
}

// Rounded down, so that one failure among many never reads as 100%.
const percent = (rate) => (rate === null ? "–" : `${Math.floor(rate * 1000) / 10}%`);

export const subscriberFigures = (subscriber, activity) => [
  figure("Success rate", percent(activity.successRate), `of ${plural(activity.attempts, "recent attempt")}`),
  figure("Median answer", duration(activity.durationP50Ms), `95th percentile ${duration(activity.durationP95Ms)}`),
  figure("Waiting", backlogOf(activity), activity.oldestAt
    ? link(jobsOf(subscriber, { deliveryStatus: "waiting" }), `oldest is ${age(activity.oldestAt)} old`)
    : "nothing waits"),
  figure("Retrying", count(activity.retrying), "of those that wait"),
];
