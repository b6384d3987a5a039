// Tries the actions as they stand in the editor, saved or not.
import { withQuery } from "../core/address.js";
import { get, post } from "../core/api.js";
import { h } from "../core/dom.js";
import { Exact, typedJson } from "../core/exact-json.js";
import { keptElements, plural } from "../core/format.js";
import { badge, muted, row } from "./blocks.js";
import { bodyView } from "./body-view.js";
import { field, fields, form, input, select, submitButton, textArea } from "./forms.js";
import { subscriberLabel } from "./names.js";

const MOST_NAMED = 10;
const SAMPLE = '{\n  "id": 1,\n  "status": "paid",\n  "password": "secret"\n}';

function outcome({ status, error, reason, subscribers, result }) {
  const unnamed = subscribers.length - MOST_NAMED;
  const hasResult = status === "completed" || result.text !== "null";
  const recipient = ({ name, url, elements }) =>
    h("li", null, subscriberLabel(name, url), elements && h("small", null, keptElements(elements)));
  return [
    subscribers.length
      ? row(badge(status), muted(`Would go to ${plural(subscribers.length, "subscriber")}`))
      : row(badge(status === "completed" ? "passed" : status), muted("Nothing would be sent.")),
    error && h("p", { class: "callout bad" }, error),
    reason && h("p", { class: "callout" }, reason),
    hasResult && h("div", { class: "framed" }, bodyView(result.text, "Dry run result")),
    h("ul", null,
      subscribers.slice(0, MOST_NAMED).map(recipient),
      unnamed > 0 && h("li", null, `and ${plural(unnamed, "other")}`)),
  ];
}

export function dryRun(pipelineId, readActions) {
  const shown = h("div", { "aria-live": "polite" });
  const source = select("source", "typed", [["typed", "A payload that I type"], ["latest", "The latest job"]]);
  const eventType = input("eventType", "", { placeholder: "Optional" });
  const payload = field("Payload", textArea("payload", SAMPLE, { rows: 5 }));
  source.onchange = () => (payload.hidden = eventType.disabled = source.value !== "typed");

  async function subject(values) {
    if (values.source === "typed") {
      return { payload: typedJson(values.payload, "The payload"), eventType: values.eventType || undefined };
    }
    const [job] = (await get(withQuery("/jobs", { pipelineId, limit: 1 }))).data;
    if (!job) throw new Error("This pipeline has no job yet. Send it a webhook, or type a payload.");
    return { jobId: job.id };
  }

  async function run(values) {
    shown.replaceChildren();
    const body = { actions: readActions(), ...(await subject(values)) };
    const { data } = await post(`/pipelines/${pipelineId}/test`, body, { data: { result: Exact } });
    shown.append(h("div", { class: "stack" }, outcome(data)));
  }

  return [
    form(run, fields(field("Try on", source), field("Event type", eventType)), payload,
      row(submitButton("Run", ""), muted("Nothing is stored or sent."))),
    shown,
  ];
}
