// One delivery of a job: its attempts in order, and what it waits for.
import { h } from "../core/dom.js";
import { duration, keptElements, plural, time } from "../core/format.js";
import { badge, muted, row } from "./blocks.js";
import { subscriberLink } from "./names.js";

const MOST_SHOWN = 6;
const OVER = ["succeeded", "failed", "cancelled", "filtered"];

const step = (key, tone, ...content) => h("li", { "data-key": key }, h("i", { class: `dot ${tone}` }), content);

const attemptStep = ({ attempt, attemptedAt, success, statusCode, error, responseBody, durationMs }) =>
  step(`${attempt} ${attemptedAt}`, success ? "good" : "bad",
    row(
      h("b", null, `Attempt ${attempt}`),
      statusCode && h("span", { class: `tag ${success ? "good" : "bad"}` }, statusCode),
      h("span", { class: "grow" }, success ? "Delivered" : error?.replace(`HTTP ${statusCode} `, "")),
      muted(duration(durationMs), " · ", time(attemptedAt))),
    responseBody && h("pre", { class: "answer", tabindex: 0 }, responseBody));

function lastStep({ status, error, reason, waiting }, attempts) {
  if (waiting) {
    return step("end", "warn", row(h("b", null, "Waiting"), h("span", { class: "grow" }, waiting.message),
      waiting.until && muted("until ", time(waiting.until))));
  }
  const gaveUp = error && error !== attempts.at(-1)?.error ? error : "No attempt is left. Replay it to try again.";
  const ending = { failed: gaveUp, sending: "A request is on its way." }[status] ?? reason;
  return ending && step("end", status === "failed" ? "bad" : "", ending);
}

export function timeline(delivery, attempts, { expanded, expand, replay }) {
  const skipped = expanded ? 0 : attempts.length - MOST_SHOWN;
  const steps = skipped > 1
    ? [
      attemptStep(attempts[0]),
      step("skipped", "", h("button", { class: "small", onclick: expand }, `Show ${plural(skipped, "more attempt")}`)),
      attempts.slice(skipped + 1).map(attemptStep),
    ]
    : attempts.map(attemptStep);
  const { subscriberId, subscriberName, subscriberUrl, status, elements } = delivery;
  return h("article", { class: "delivery", "data-key": subscriberId },
    row(
      badge(status),
      h("span", { class: "grow" }, subscriberLink(subscriberId, subscriberName, subscriberUrl)),
      OVER.includes(status) && h("button", { class: "small", onclick: replay }, "Send again…")),
    elements && h("small", null, keptElements(elements)),
    h("ol", { class: "timeline" }, steps, lastStep(delivery, attempts)));
}
