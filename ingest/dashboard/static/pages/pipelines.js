import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { card, empty, heading, link, muted, settingsErrorTag, tag } from "../parts/blocks.js";
import { pipelineLabels, pipelineLink, pipelineNames } from "../parts/names.js";
import { providerName } from "../parts/source-fields.js";
import { listing } from "../parts/table.js";

/** A large pipeline is listed without its subscribers. */
function subscribersOf({ subscribers = [], subscriberCount }) {
  const troubled = (status, tone) => {
    const number = subscribers.filter((each) => each.status === status).length;
    return number > 0 && h("span", { class: `tag ${tone}` }, `${count(number)} ${status}`);
  };
  const tags = [troubled("down", "bad"), troubled("disabled", "bad"), troubled("paused", "warn")];
  return [`${count(subscriberCount)} `, tags];
}

function actionsOf({ actions, settingsError }) {
  if (settingsError) return muted("Unknown");
  return actions.length ? actions.map(({ type }) => tag(type)) : muted("Passes through");
}

const columnsOf = (label) => [
  ["Name", (each) => [pipelineLink(each, label), " ", each.alerts && tag("gets alerts")], "lead"],
  ["Source", (each) => settingsErrorTag(each) || providerName(each.source)],
  ["Actions", actionsOf],
  ["Subscribers", subscribersOf],
  ["", ({ id }) => link(`/jobs?pipelineId=${id}`, "Jobs", "button small"), "number"],
];

export async function pipelinesPage({ signal }) {
  const pipelines = await pipelineNames();
  const { element } = await listing({
    path: "/pipelines",
    signal,
    intervalMs: 15_000, // Each pipeline comes with up to 100 subscribers.
    columns: (_, rows) => columnsOf(pipelineLabels([...pipelines, ...rows])),
    whenEmpty: () => empty("No pipelines yet", "Create one to get a URL that you can send webhooks to.",
      link("/pipelines/new", "Create a pipeline", "button")),
  });
  return [
    heading("Pipelines", "Each joins a source URL, actions and subscribers.",
      link("/pipelines/new", "New pipeline", "button primary")),
    card(null, null, element),
  ];
}
