import { go, withQuery } from "../core/address.js";
import { getFile } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { plural, size, time } from "../core/format.js";
import { same } from "../core/merge.js";
import { may } from "../core/permissions.js";
import { poll } from "../core/poll.js";
import { adviceList } from "../parts/jobs/advice.js";
import { badge, card, columns, empty, facts, heading, link, muted, padded, row } from "../parts/blocks.js";
import { bodyView } from "../parts/body-view.js";
import { copyButton, download } from "../parts/clipboard.js";
import { deliveryList } from "../parts/jobs/delivery-list.js";
import { button } from "../parts/forms/controls.js";
import { isOpen, jobLoader } from "../parts/jobs/loader.js";
import { someSubscribers } from "../parts/names.js";
import { askAboutOne, skippedList } from "../parts/jobs/skipped.js";
import { eraseJob } from "../parts/verbs/erase.js";
import { actOnWaiting, isOffered, replayJob } from "../parts/verbs/on-job.js";

const NO_RESULT = {
  pending: ["The actions have not run yet", "They run as soon as a splitter takes the job."],
  failed: ["An action failed", "The job has no result."],
  cancelled: ["The actions never ran", "The job was called off before its turn."],
  filtered: ["A filter stopped this job", "The job has no result."],
};

const isStopped = (job) => job.result.text === "null" && !job.subscribers.length && NO_RESULT[job.status];

/** `path` is where its bytes are downloaded. `name` is for the buttons, and is the title unless one is given. */
function bodyCard({ name, title = name, path, body: { text }, encoding, note }) {
  const shown = encoding === "json" ? text : JSON.parse(text);
  const noun = name[0].toLowerCase() + name.slice(1);
  const save = button("Download", async () => download(await getFile(path)), { "aria-label": `Download ${noun}` });
  const notes = [note, encoding === "base64" && "binary, as base64"].filter(Boolean).join("; ");
  return card(title, [notes && muted(notes), copyButton(shown, noun), save],
    bodyView(shown, name, encoding === "json"));
}

function payloadCard(job) {
  if (job.payloadEncoding === "dropped") return card("Payload", null, empty("Dropped", job.payloadNote));
  if (job.payloadEncoding === "withheld") return card("Payload", null, empty("Withheld", job.payloadNote));
  const shown = bodyCard(
    { name: "Payload", path: `/jobs/${job.id}/payload`, body: job.payload, encoding: job.payloadEncoding });
  if (job.payloadNote) shown.firstChild.after(h("p", { class: "callout note" }, job.payloadNote));
  return shown;
}

function resultCard(job) {
  if (isStopped(job)) return card("Result", null, empty(...NO_RESULT[job.status]));
  if (job.payloadEncoding === "dropped") return card("Result", null, empty("Dropped", "It went with the payload."));
  if (!may("GET /jobs/{id}/result")) return card("Result", null, empty("Withheld", "Your key may not read bodies."));
  if (job.payloadEncoding === "withheld" && job.result.text === "null") {
    return card("Result", null, empty("Withheld", "It is the same as the payload, or cannot be masked."));
  }
  const unchanged = job.result.text === job.payload.text;
  return bodyCard({
    name: "Result",
    path: `/jobs/${job.id}/result`,
    body: job.result,
    encoding: job.resultEncoding,
    note: unchanged && "same as the payload",
  });
}

function ownResultCards(job) {
  const known = new Map(job.subscribers.map((each) =>
    [each.subscriberId, { name: each.subscriberName, displayUrl: each.subscriberUrl }]));
  return job.subscriberResults.map(({ subscriberIds, contentType, resultEncoding, result }) => {
    const title = h("span", null, "Result for ", someSubscribers(subscriberIds, known));
    if (resultEncoding === "withheld") {
      const why = may("GET /jobs/{id}/result") ? "It cannot be masked." : "Your key may not read bodies.";
      return card(title, null, empty("Withheld", why));
    }
    return bodyCard({
      name: title.textContent,
      title,
      path: withQuery(`/jobs/${job.id}/result`, { subscriberId: subscriberIds[0] }),
      body: result,
      encoding: resultEncoding,
      note: resultEncoding !== "json" && contentType,
    });
  });
}

/** The cards are rebuilt only when a result changes, so the reader keeps their place. */
function showOwnResults(element, job, before) {
  const results = job.subscriberResults;
  if (job === before || same(results, before?.subscriberResults)) return;
  element.replaceChildren(...ownResultCards(job));
  if (!job.hasMoreSubscriberResults) return;
  element.append(row(muted("Other subscribers have results that are not shown."),
    button("Show one subscriber…", () => askAboutOne(job))));
}

function summary(job, refresh) {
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
      ["Bodies dropped", job.bodiesDroppedAt && time(job.bodiesDroppedAt)],
    ]),
    job.error && h("p", { class: "callout bad" }, job.error),
    job.reason && h("p", { class: "callout" }, job.reason),
    adviceList(job, refresh),
    request.length > 0 && h("details", null, h("summary", null, "Headers and query"), facts(request, "pairs mono")),
  ];
}

/** On a page that shows one subscriber, the verbs are those beside its delivery. */
function verbButtons(job, refresh) {
  const waits = job.subscribers.some(({ waiting }) => waiting);
  const keyed = (verb, label, work) => isOffered(verb, job) && button(label, work, { "data-key": label });
  return [
    waits && keyed("retry", "Retry all now…", () => actOnWaiting("retry", job, null, refresh)),
    waits && keyed("cancel", "Cancel waiting…", () => actOnWaiting("cancel", job, null, refresh)),
    keyed("replay", "Replay…", () => replayJob(job, null, refresh)),
    may("DELETE /jobs/{id}") && button("Erase…", () => eraseJob(job), { class: "danger", "data-key": "erase" }),
  ];
}

export async function jobPage({ id, query, signal }) {
  const { subscriberId } = query;
  const [verbs, about, bodies, total, skipped] = [row(), padded(), columns(h("div"), h("div")), muted(), h("div")];
  const ownResults = columns();
  const skippedCard = card("Skipped subscribers", null, skipped);
  const [loader, deliveries] = [jobLoader(id, subscriberId), deliveryList(query, refresh)];
  let job = null;

  function refresh() {
    loader.forget();
    return reload();
  }

  // A job that was erased must leave the screen, so the page is opened again and says that there is no such job.
  const load = () => loader.load().catch((error) => {
    if (error.status === 404 && job && !signal.aborted) go(location.hash.slice(1));
    throw error;
  });

  function show(fresh) {
    const before = job;
    job = fresh;
    update(verbs, subscriberId ? link(`/jobs/${id}`, "Show all subscribers", "button") : verbButtons(job, refresh));
    update(about, summary(job, refresh));
    // A body is rebuilt only when it changes, so the reader keeps their place in it.
    if (before?.payload.text !== job.payload.text || before.payloadNote !== job.payloadNote) {
      bodies.firstChild.replaceWith(payloadCard(job));
    }
    if (before?.result.text !== job.result.text || isStopped(before) !== isStopped(job)
      || before.payloadEncoding !== job.payloadEncoding) {
      bodies.lastChild.replaceWith(resultCard(job));
    }
    showOwnResults(ownResults, job, before);
    deliveries.show(job);
    update(total, !subscriberId && job.subscribers.length > 0 && plural(job.subscribers.length, "subscriber"));
    update(skipped, skippedList(job, isOffered("replay", job) && ((each) => replayJob(job, each, refresh))));
    skippedCard.hidden = !job.skipped.length;
  }

  const reload = await poll({ signal, load, show, intervalMs: () => (isOpen(job) ? 2000 : 10_000) });
  return [
    heading("Job", h("span", { class: "mono" }, id), verbs),
    card(null, null, about),
    bodies,
    ownResults,
    card("Deliveries", total, deliveries.element),
    skippedCard,
  ];
}
