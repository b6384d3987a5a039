import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { badge, card, empty, heading, link, muted, settingsErrorTag, tag } from "../parts/blocks.js";
import { listing, searchAndSort } from "../parts/listing.js";
import { pipelineLabels, pipelineLink } from "../parts/names.js";
import { FAULTS, faultsOf, troubledSubscribers } from "../parts/pipelines/health.js";
import { providerName } from "../parts/pipelines/source-fields.js";

const STATUSES = [
  ["active", "Active"],
  ["failing", "Failing"],
  ...["down", "paused", "disabled"].map((each) => [each, `With a subscriber that is ${each}`]),
];

const healthOf = (pipeline) => [
  badge(pipeline.status),
  faultsOf(pipeline).map(({ fault, lastError }) =>
    h("small", { class: "clipped", title: lastError }, `${FAULTS[fault]}: ${lastError}`)),
];

function actionsOf({ actions, settingsError }) {
  if (settingsError) return muted("Unknown");
  return actions.length ? actions.map(({ type }) => tag(type)) : muted("Passes through");
}

const columnsOf = (label) => [
  ["Name", (each) => [pipelineLink(each, label), " ", each.alerts && tag("gets alerts")], "lead"],
  ["Health", healthOf],
  ["Source", (each) => settingsErrorTag(each) || providerName(each.source)],
  ["Actions", actionsOf],
  ["Subscribers", (each) => [`${count(each.subscriberCount)} `, troubledSubscribers(each)]],
  ["", ({ id }) => link(`/jobs?pipelineId=${id}`, "Jobs", "button small"), "number"],
];

export async function pipelinesPage({ signal }) {
  const { element } = await listing({
    path: "/pipelines",
    signal,
    filters: searchAndSort("A name or id", STATUSES),
    intervalMs: 15_000, // Each pipeline comes with up to 100 subscribers.
    columns: (_, rows) => columnsOf(pipelineLabels(rows)),
    whenEmpty: () => empty("No pipelines yet", "A pipeline gives you a URL that you can send webhooks to.",
      link("/pipelines/new", "Create a pipeline", "button")),
  });
  return [
    heading("Pipelines", "Each joins a source URL, actions and subscribers.",
      link("/pipelines/new", "New pipeline", "button primary")),
    card(null, null, element),
  ];
}
