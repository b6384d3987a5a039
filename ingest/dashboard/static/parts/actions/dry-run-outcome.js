// What a dry run found: the pipeline's result, who would get it, and the results of subscribers' own actions.
import { h } from "../../core/dom.js";
import { keptElements, plural } from "../../core/format.js";
import { badge, muted, row, tag } from "../blocks.js";
import { bodyView } from "../body-view.js";
import { someSubscribers, subscriberLabel } from "../names.js";

const MOST_NAMED = 10;

const causes = ({ error, reason, note }) => [
  error && h("p", { class: "callout bad" }, error),
  reason && h("p", { class: "callout" }, reason),
  note && h("p", { class: "callout warn" }, note),
];

function resultView({ status, result, contentType, resultEncoding }, name) {
  if (resultEncoding === "withheld") return status === "completed" && muted("The result is withheld.");
  const isJson = /json\s*(;|$)/i.test(contentType ?? "json");
  const isText = resultEncoding ? resultEncoding !== "json" : !isJson;
  const isQuoted = isText && result.text.startsWith('"');
  return (status === "completed" || result.text !== "null") && [
    h("div", { class: "framed" }, bodyView(isQuoted ? JSON.parse(result.text) : result.text, name, !isQuoted)),
    !isJson && muted(`Sent as ${contentType}${resultEncoding === "base64" ? ", shown as base64" : ""}`),
  ];
}

const passed = (status) => badge(status === "completed" ? "passed" : status);

/** `known` are subscribers, by which those that would get no request are named. */
export function pipelineOutcome(outcome, isSaved, known) {
  const { status, subscribers, subscriberResults } = outcome;
  const unnamed = subscribers.length - MOST_NAMED;
  const withOwnResult = new Set(subscriberResults.flatMap(({ subscriberIds }) => subscriberIds));
  const recipient = ({ id, name, url, elements }) =>
    h("li", null, subscriberLabel(name, url), withOwnResult.has(id) && [" ", tag("own result below")],
      elements && h("small", null, keptElements(elements)));
  // The run's error does not say whose actions failed, and their own entry does.
  const isOwnError = subscriberResults.some(({ error }) => error && error === outcome.error);
  const names = new Map([...known, ...subscribers.map(({ id, name, url }) => ({ id, name, displayUrl: url }))]
    .map((each) => [each.id, each]));
  const own = (each) => h("div", { class: "stack own-result", role: "group", "aria-label": "Own result" },
    row(passed(each.status), h("span", { class: "grow" }, "For ", someSubscribers(each.subscriberIds, names))),
    causes(each),
    resultView(each, "Subscriber's dry run result"));
  return [
    subscribers.length
      ? row(badge(status), muted(`Would go to ${plural(subscribers.length, "subscriber")}`))
      : row(passed(status), (isSaved || status !== "completed") && muted("Nothing would be sent.")),
    causes(isOwnError ? { ...outcome, error: "A subscriber's own actions failed, as shown below." } : outcome),
    resultView(outcome, "Dry run result"),
    subscribers.length > 0 && h("ul", null,
      subscribers.slice(0, MOST_NAMED).map(recipient),
      unnamed > 0 && h("li", null, `and ${plural(unnamed, "other")}`)),
    subscriberResults.map(own),
  ];
}

/** For a run with `subscriberActions`. It has no result of theirs if the pipeline's actions stopped the webhook. */
export function subscriberOutcome(outcome) {
  const [own] = outcome.subscriberResults;
  if (!own) return [row(passed(outcome.status), muted("The pipeline's actions stop it first.")), causes(outcome)];
  return [
    row(passed(own.status), own.status !== "completed" && muted("Nothing would be sent.")),
    causes({ ...own, note: outcome.note }),
    resultView(own, "Dry run result"),
  ];
}
