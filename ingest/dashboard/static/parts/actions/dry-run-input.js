// What a dry run is tried on: a request that the user types, or the pipeline's latest job.
import { withQuery } from "../../core/address.js";
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { typedJson } from "../../core/exact-json.js";
import { field, fields, growingTextArea, input, select } from "../forms/controls.js";
import { FieldError, named, readAt } from "../forms/problems.js";
import { refuseRepeatedHeader } from "../subscribers/header-list.js";

const SAMPLE = '{\n  "id": 1,\n  "status": "paid",\n  "password": "secret"\n}';

function headersOf(control) {
  const headers = control.value.split("\n").flatMap((line, index) => {
    if (!line.trim()) return [];
    const [, name, value] = /^\s*([^\s:]+)\s*:(.*)$/.exec(line) ?? [];
    if (!name) throw new FieldError(control, `Line ${index + 1} of Request headers must be written as Name: value.`);
    return [{ name, value: value.trim(), control }];
  });
  refuseRepeatedHeader(headers);
  return Object.fromEntries(headers.map(({ name, value }) => [name, value]));
}

/** Also takes a whole URL. The values of a repeated name are joined, as they are when a webhook arrives. */
function queryOf(text) {
  const parameters = new URLSearchParams(text.trim().replace(/^[^=&?]*\?/, ""));
  return Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name).join(", ")]));
}

/** A pipeline that is not saved has no id, and no job to offer. `read` resolves to the fields of the request. */
export function dryRunInput(pipelineId) {
  const payload = growingTextArea(SAMPLE);
  const headers = growingTextArea("", { placeholder: "X-GitHub-Event: push" });
  const query = input(null, "", { placeholder: "tenant=acme&v=2" });
  const eventType = input(null, "", { placeholder: "From the provider" });
  const labelled = (path, label, control, hint) => named(field(label, control, hint), path, label);
  const typed = h("div", { class: "stack" },
    labelled("payload", "Payload", payload),
    labelled("headers", "Request headers", headers, "One a line."),
    fields(labelled("query", "Query", query), labelled("eventType", "Event type", eventType,
      !pipelineId && "“Event type from” counts only once it is saved.")));
  const subject = select(null, "typed", [["typed", "A payload that I type"], ["latest", "The latest job"]]);
  subject.oninput = () => (typed.hidden = subject.value !== "typed");

  async function read() {
    if (subject.value === "typed") {
      return {
        payload: readAt(payload, () => typedJson(payload.value, "The payload")),
        headers: headersOf(headers),
        query: queryOf(query.value),
        eventType: eventType.value.trim() || undefined,
      };
    }
    const [job] = (await get(withQuery("/jobs", { pipelineId, limit: 1 }))).data;
    if (!job) throw new FieldError(subject, "This pipeline has no job yet. Send it a webhook, or type a payload.");
    if (job.bodiesDroppedAt) throw new FieldError(subject, "The latest job's bodies were dropped. Type a payload.");
    return { jobId: job.id };
  }

  return { element: h("div", { class: "stack" }, pipelineId && field("Try on", subject), typed), read };
}
