// One delivery of a job: its attempts in order, and what it waits for.
import { withQuery } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { duration, keptElements, plural, time } from "../../core/format.js";
import { badge, link, muted, row, toneOf } from "../blocks.js";
import { button } from "../forms/controls.js";
import { subscriberLabel, subscriberLink } from "../names.js";
import { actOnWaiting, isOffered, replayJob } from "../verbs/on-job.js";

const MOST_SHOWN = 6;
const OVER = ["succeeded", "failed", "cancelled", "filtered"];

const step = (key, tone, ...content) => h("li", { "data-key": key }, h("i", { class: `dot ${tone}` }), content);

const attemptStep = ({ attempt, attemptedAt, success, statusCode, error, responseBody, durationMs, movedTo }) =>
  step(`${attempt} ${attemptedAt}`, success ? "good" : "bad",
    row(
      h("b", null, `Attempt ${attempt}`),
      statusCode && h("span", { class: `tag ${success ? "good" : "bad"}` }, statusCode),
      h("span", { class: "grow" }, success ? "Delivered" : error?.replace(`HTTP ${statusCode} `, "")),
      muted(duration(durationMs), " · ", time(attemptedAt))),
    movedTo && h("small", null, "Sent to ", h("span", { class: "mono" }, movedTo)),
    responseBody && h("pre", { class: "answer", tabindex: 0 }, responseBody));

function lastStep({ status, error, reason, waiting, subscriberUrl }, attempts) {
  if (waiting) {
    return step("end", "warn", row(h("b", null, "Waiting"), h("span", { class: "grow" }, waiting.message,
      waiting.blockedBy && [" ", link(`/jobs/${waiting.blockedBy}`, "Open the job that it waits for")]),
      waiting.until && muted("until ", time(waiting.until))));
  }
  const gaveUp = error && error !== attempts.at(-1)?.error ? error : "No attempt is left.";
  const sending = subscriberUrl === "pull" ? "It is fetched, but not yet acknowledged." : "A request is on its way.";
  const ending = { failed: gaveUp, sending }[status] ?? reason;
  return ending && step("end", status === "failed" ? "bad" : "", ending);
}

/** If any attempt went to another URL than the present one, each says where it went. */
function withUrls(attempts, { subscriberUrl }) {
  const hasMoved = attempts.some((each) => each.subscriberUrl !== subscriberUrl);
  return hasMoved ? attempts.map((each) => ({ ...each, movedTo: each.subscriberUrl })) : attempts;
}

function verbButtons(job, delivery, refresh) {
  const small = (verb, label, work) =>
    isOffered(verb, job) && button(label, work, { class: "small", "data-key": label });
  if (delivery.subscriberStatus === "deleted") return null;
  if (OVER.includes(delivery.status)) return small("replay", "Send again…", () => replayJob(job, delivery, refresh));
  return delivery.waiting && [
    small("retry", "Retry now…", () => actOnWaiting("retry", job, delivery, refresh)),
    small("cancel", "Cancel…", () => actOnWaiting("cancel", job, delivery, refresh)),
  ];
}

/** A job comes with its last 1,000 attempts, so some of this delivery's may be missing. */
function missingStep(job, { subscriberId, attempts }, shown) {
  if (job.attemptCount === job.deliveries.length || shown.length >= attempts) return null;
  return step("missing", "", job.subscribers.length > 1
    ? link(withQuery(`/jobs/${job.id}`, { subscriberId }), `Show its ${plural(attempts, "attempt")}`)
    : muted(`Only the last ${plural(shown.length, "attempt")} are shown.`));
}

export function timeline(job, delivery, stored, { expanded, expand, refresh }) {
  const attempts = withUrls(stored, delivery);
  const skipped = expanded ? 0 : attempts.length - MOST_SHOWN;
  const steps = skipped > 1
    ? [
      attemptStep(attempts[0]),
      step("skipped", "", h("button", { class: "small", onclick: expand }, `Show ${plural(skipped, "more attempt")}`)),
      attempts.slice(skipped + 1).map(attemptStep),
    ]
    : attempts.map(attemptStep);
  const { subscriberId, subscriberName, subscriberUrl, subscriberStatus, status, elements } = delivery;
  const name = subscriberStatus === "deleted"
    ? subscriberLabel(subscriberName, subscriberUrl)
    : subscriberLink(subscriberId, subscriberName, subscriberUrl);
  return h("article", { class: "delivery", "data-key": subscriberId },
    row(
      badge(status),
      h("span", { class: "grow" }, name, " ",
        subscriberStatus !== "active" && h("span", { class: `tag ${toneOf(subscriberStatus)}` }, subscriberStatus)),
      row(verbButtons(job, delivery, refresh))),
    elements && h("small", null, keptElements(elements)),
    h("ol", { class: "timeline" }, missingStep(job, delivery, attempts), steps, lastStep(delivery, attempts)));
}
