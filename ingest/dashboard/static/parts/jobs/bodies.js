// The cards that show a job's payload, its result, and the results of subscribers' own actions.
import { withQuery } from "../../core/address.js";
import { getFile } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { same } from "../../core/merge.js";
import { may } from "../../core/permissions.js";
import { card, empty, muted, row } from "../blocks.js";
import { bodyView } from "../body-view.js";
import { copyButton, download } from "../clipboard.js";
import { button } from "../forms/controls.js";
import { someSubscribers } from "../names.js";
import { askAboutOne } from "./skipped.js";

const NO_RESULT = {
  pending: ["The actions have not run yet", "They run as soon as a splitter takes the job."],
  failed: ["An action failed", "The job has no result."],
  cancelled: ["The actions never ran", "The job was called off before its turn."],
  filtered: ["A filter stopped this job", "The job has no result."],
};

export const isStopped = (job) => job.result.text === "null" && !job.subscribers.length && NO_RESULT[job.status];

/** `path` is where its bytes are downloaded. `name` is for the buttons, and is the title unless one is given. */
function bodyCard({ name, title = name, path, body: { text }, encoding, note }) {
  const shown = encoding === "json" ? text : JSON.parse(text);
  const noun = name[0].toLowerCase() + name.slice(1);
  const save = button("Download", async () => download(await getFile(path)), { "aria-label": `Download ${noun}` });
  const notes = [note, encoding === "base64" && "binary, as base64"].filter(Boolean).join("; ");
  return card(title, [notes && muted(notes), copyButton(shown, noun), save],
    bodyView(shown, name, encoding === "json"));
}

export function payloadCard(job) {
  if (job.payloadEncoding === "dropped") return card("Payload", null, empty("Dropped", job.payloadNote));
  if (job.payloadEncoding === "withheld") return card("Payload", null, empty("Withheld", job.payloadNote));
  const shown = bodyCard(
    { name: "Payload", path: `/jobs/${job.id}/payload`, body: job.payload, encoding: job.payloadEncoding });
  if (job.payloadNote) shown.firstChild.after(h("p", { class: "callout note" }, job.payloadNote));
  return shown;
}

export function resultCard(job) {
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
export function showOwnResults(element, job, before) {
  const results = job.subscriberResults;
  if (job === before || same(results, before?.subscriberResults)) return;
  element.replaceChildren(...ownResultCards(job));
  if (!job.hasMoreSubscriberResults) return;
  element.append(row(muted("Other subscribers have results that are not shown."),
    button("Show one subscriber…", () => askAboutOne(job))));
}
