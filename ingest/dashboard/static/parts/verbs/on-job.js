// The verbs, for one job. `to` narrows each to one subscriber, as a delivery or a skipped subscriber names it.
import { h } from "../../core/dom.js";
import { may } from "../../core/permissions.js";
import { field, select } from "../forms/controls.js";
import { subscriberLabel } from "../names.js";
import { openVerb } from "./dialog.js";

const SCOPES = [
  ["failed", "Only what failed"],
  ["cancelled", "Only what was cancelled"],
  ["all", "Everything, also what was delivered"],
];
const TITLES = { retry: "Retry this job now", cancel: "Cancel what this job waits to send" };

const recipient = (to) => h("p", null, "To ", subscriberLabel(to.subscriberName, to.subscriberUrl));

/** `verb` is retry, cancel or replay. */
export const isOffered = (verb, job) => may(`POST /jobs/{id}/${verb}`) && !(verb === "replay" && job.bodiesDroppedAt);

/** `verb` is retry or cancel. */
export const actOnWaiting = (verb, job, to, done) => openVerb({
  verb,
  title: TITLES[verb],
  content: to ? recipient(to) : h("p", null, "This covers each delivery that waits. Those that have ended stay so."),
  request: () => ({ path: `/jobs/${job.id}/${verb}`, body: { subscriberId: to?.subscriberId } }),
  done,
});

/** A filtered job was sent to nobody, so sending everything repeats nothing. */
function usualScope({ status, subscribers }) {
  if (status === "filtered") return "all";
  return status === "cancelled" && subscribers.length ? "cancelled" : "failed";
}

function scopeBody(job, { scope, reprocess }) {
  if (scope === "all") return { all: true };
  // Without a delivery status, reprocessing a job that has not failed would send it to every subscriber.
  return scope === "cancelled" || (reprocess && job.status !== "failed") ? { deliveryStatus: scope } : {};
}

export const replayJob = (job, to, done, ticked) => openVerb({
  verb: "replay",
  title: "Replay this job",
  content: to
    ? [recipient(to), to.status === "succeeded" && h("p", { class: "callout warn" }, "It already got this job.")]
    : field("Send", select("scope", usualScope(job), SCOPES)),
  request: (values) =>
    ({ path: `/jobs/${job.id}/replay`, body: to ? { subscriberId: to.subscriberId } : scopeBody(job, values) }),
  ticked,
  done,
});
