import { withQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { Exact } from "../core/exact-json.js";
import { plural, size, time } from "../core/format.js";
import { poll } from "../core/poll.js";
import { badge, card, columns, empty, facts, heading, link, muted, padded } from "../parts/blocks.js";
import { bodyView } from "../parts/body-view.js";
import { copyButton, download } from "../parts/clipboard.js";
import { button } from "../parts/forms.js";
import { replayJob } from "../parts/replay.js";
import { skippedList } from "../parts/skipped.js";
import { offsetPager } from "../parts/table.js";
import { timeline } from "../parts/timeline.js";

const DELIVERIES_A_PAGE = 20;
const NO_RESULT = {
  pending: ["The actions have not run yet", "If this lasts, check on the overview that a splitter is live."],
  failed: ["An action failed", "Fix the pipeline's actions, and then replay this job."],
  cancelled: ["The actions never ran", "The job was called off before its turn."],
  filtered: ["A filter stopped this job", "To send it after all, change the filter and replay it."],
};

const isOpen = ({ status }) => status === "pending" || status === "processing";
const isStopped = (job) => job.result.text === "null" && !job.subscribers.length && NO_RESULT[job.status];

function bodyCard(job, name, { text }, encoding, note) {
  const shown = encoding === "json" ? text : JSON.parse(text);
  const bytes = () => (encoding === "base64" ? Uint8Array.from(atob(shown), (each) => each.charCodeAt(0)) : shown);
  const fileName = `${job.id}-${name.toLowerCase()}.${{ json: "json", text: "txt", base64: "bin" }[encoding]}`;
  const save = button("Download", () => download(bytes(), fileName),
    { "aria-label": `Download ${name.toLowerCase()}` });
  const notes = [note, encoding === "base64" && "binary, as base64"].filter(Boolean).join("; ");
  return card(name, [muted(notes), copyButton(shown, name.toLowerCase()), save],
    bodyView(shown, name, encoding === "json"));
}

function payloadCard(job) {
  if (job.payloadEncoding === "withheld") return card("Payload", null, empty("Withheld", job.payloadNote));
  const shown = bodyCard(job, "Payload", job.payload, job.payloadEncoding);
  if (job.payloadNote) shown.firstChild.after(h("p", { class: "callout note" }, job.payloadNote));
  return shown;
}

function resultCard(job) {
  if (isStopped(job)) return card("Result", null, empty(...NO_RESULT[job.status]));
  if (job.payloadEncoding === "withheld" && job.result.text === "null") {
    return card("Result", null, empty("Withheld", "It is the same as the payload, or cannot be masked."));
  }
  const unchanged = job.result.text === job.payload.text;
  return bodyCard(job, "Result", job.result, unchanged ? job.payloadEncoding : "json",
    unchanged && "same as the payload");
}

function summary(job) {
  const query = Object.entries(job.query).map(([name, value]) => [`?${name}`, value]);
  const request = [...Object.entries(job.headers), ...query];
  return [
    facts([
      ["Status", badge(job.status)],
      ["Pipeline", link(`/pipelines/${job.pipelineId}`, job.pipelineName)],
      ["Accepted", time(job.createdAt)],
      ["Repeated by the sender",
        job.repeatCount > 0 && [`${plural(job.repeatCount, "time")}, last on `, time(job.lastRepeatedAt)]],
      ["Event", job.eventType],
      ["Delivery id", job.deliveryId],
      ["Body", [size(job.sizeBytes), job.contentType && muted(` ${job.contentType}`)]],
    ]),
    job.error && h("p", { class: "callout bad" }, job.error),
    job.reason && h("p", { class: "callout" }, job.reason),
    request.length > 0 && h("details", null, h("summary", null, "Headers and query"), facts(request, "pairs mono")),
  ];
}

export async function jobPage({ id, query: { subscriberId }, signal }) {
  const [about, bodies, deliveries, total] = [padded(), columns(h("div"), h("div")), h("div"), muted()];
  const skipped = h("div");
  const skippedCard = card("Skipped subscribers", null, skipped);
  const expanded = new Set();
  let [job, offset] = [null, 0];

  function showDeliveries() {
    const all = [...job.subscribers];
    // If there are many deliveries, those that need attention come first.
    if (all.length > DELIVERIES_A_PAGE) all.sort((a, b) => (a.status === "succeeded") - (b.status === "succeeded"));
    const attempts = Map.groupBy(job.deliveries, (each) => each.subscriberId);
    const one = (each) => timeline(each, attempts.get(each.subscriberId) ?? [], {
      expanded: expanded.has(each.subscriberId),
      expand() {
        expanded.add(each.subscriberId);
        showDeliveries();
      },
      replay: () => replayJob(job, each, refresh),
    });
    const move = (to) => {
      offset = to;
      showDeliveries();
    };
    const none = job.status === "pending"
      ? empty("No deliveries yet", "They follow the actions.")
      : empty(subscriberId ? "Nothing was sent to this subscriber" : "Nothing was sent");
    update(total, all.length > 0 && plural(all.length, "subscriber"));
    update(skipped, skippedList(job, (each) => replayJob(job, each, refresh)));
    skippedCard.hidden = !job.skipped.length;
    update(deliveries,
      job.attemptCount > job.deliveries.length
        && h("small", null, `Only the last ${plural(job.deliveries.length, "attempt")} of this job are shown.`),
      all.length ? all.slice(offset, offset + DELIVERIES_A_PAGE).map(one) : none,
      offsetPager({ offset, limit: DELIVERIES_A_PAGE, total: all.length }, move));
  }

  function show({ data }) {
    const before = job;
    job = data;
    update(about, summary(job));
    // A body is rebuilt only when it changes, so the reader keeps their place in it.
    if (before?.payload.text !== job.payload.text || before.payloadNote !== job.payloadNote) {
      bodies.firstChild.replaceWith(payloadCard(job));
    }
    if (before?.result.text !== job.result.text || isStopped(before) !== isStopped(job)) {
      bodies.lastChild.replaceWith(resultCard(job));
    }
    showDeliveries();
  }

  const load = () => get(withQuery(`/jobs/${id}`, { subscriberId }), { data: { payload: Exact, result: Exact } });
  const refresh = await poll({ signal, load, show, wanted: () => isOpen(job) });
  return [
    heading("Job", h("span", { class: "mono" }, job.id), button("Replay…", () => replayJob(job, null, refresh))),
    card(null, null, about),
    bodies,
    card("Deliveries", subscriberId ? link(`/jobs/${id}`, "Show all subscribers") : total, deliveries),
    skippedCard,
  ];
}
