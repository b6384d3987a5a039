import { go } from "../core/address.js";
import { h, update } from "../core/dom.js";
import { plural, size, time } from "../core/format.js";
import { may } from "../core/permissions.js";
import { poll } from "../core/poll.js";
import { badge, card, columns, facts, heading, link, muted, padded, row } from "../parts/blocks.js";
import { button } from "../parts/forms/controls.js";
import { adviceList } from "../parts/jobs/advice.js";
import { isStopped, payloadCard, resultCard, showOwnResults } from "../parts/jobs/bodies.js";
import { deliveryList } from "../parts/jobs/delivery-list.js";
import { isOpen, jobLoader } from "../parts/jobs/loader.js";
import { skippedList } from "../parts/jobs/skipped.js";
import { eraseJob } from "../parts/verbs/erase.js";
import { actOnWaiting, isOffered, replayJob } from "../parts/verbs/on-job.js";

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
