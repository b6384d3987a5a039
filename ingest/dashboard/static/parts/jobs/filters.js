// The fields that narrow the list of jobs.
import { get } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { capitalized, fromLocalInput } from "../../core/format.js";
import { maySearchJobs } from "../../core/permissions.js";
import { jobStatuses } from "../../core/schema.js";
import { announceEdit, field, input, select } from "../forms/controls.js";
import { momentField } from "../forms/moment-field.js";
import { picker } from "../forms/picker.js";
import { PIPELINE } from "../forms/resources.js";
import { findChoices, pipelinePicker } from "../pipelines/picker.js";

export const FILTERS = ["q", "pipelineId", "subscriberId", "status", "deliveryStatus", "eventType", "deliveryId",
  "minutes", "since", "until"];

const PERIODS = [["", "Any time"], ["15", "Last 15 minutes"], ["60", "Last hour"], ["360", "Last 6 hours"],
  ["1440", "Last 24 hours"], ["10080", "Last 7 days"]];
const DELIVERY_STATUSES = [["", "Any delivery"], ["waiting", "Waiting"], ["retrying", "Retrying"],
  ["succeeded", "Succeeded"], ["failed", "Failed"], ["cancelled", "Cancelled"], ["unsent", "Never sent"]];

/** Returns the filters as the API takes them. `minutes` becomes a `since` that moves with the clock. */
export function apiFilters(query) {
  const { minutes, ...filters } = Object.fromEntries(FILTERS.map((name) => [name, query[name] || undefined]));
  return minutes > 0 ? { ...filters, since: new Date(Date.now() - minutes * 60_000).toJSON() } : filters;
}

const pipelineChoice = ({ id, name }) => ({ id, label: name });
const subscriberChoice = ({ id, name, displayUrl, pipelineId, pipelineName }) =>
  ({ id, label: name ?? displayUrl, note: pipelineName, pipeline: { id: pipelineId, label: pipelineName } });

/** What was deleted still has jobs, so it stays chosen under its id. */
const orDeleted = (id) => (error) => {
  if (error.status !== 404) throw error;
  return { id, label: `Deleted (${id})` };
};

/** Resolves to the pipeline and the subscriber that an address names. */
export async function chosenIn({ pipelineId, subscriberId }) {
  const [pipeline, subscriber] = await Promise.all([
    pipelineId && PIPELINE.read(pipelineId).then(pipelineChoice, orDeleted(pipelineId)),
    subscriberId
      && get(`/subscribers/${subscriberId}`).then(({ data }) => subscriberChoice(data), orDeleted(subscriberId)),
  ]);
  return { pipeline: pipeline || null, subscriber: subscriber || null };
}

function pickers(chosen, change) {
  function choose(pipeline, subscriber) {
    Object.assign(chosen, { pipeline, subscriber });
    subscribers.set(subscriber);
    change({ pipelineId: pipeline?.id, subscriberId: subscriber?.id });
  }
  const pipelines = pipelinePicker({
    chosen: chosen.pipeline,
    choose: (pipeline) =>
      choose(pipeline, !pipeline || chosen.subscriber?.pipeline?.id === pipeline.id ? chosen.subscriber : null),
  });
  const subscribers = picker({
    label: "Subscriber",
    placeholder: "All subscribers",
    chosen: chosen.subscriber,
    find: (q) => findChoices(chosen.pipeline ? `/pipelines/${chosen.pipeline.id}/subscribers` : "/subscribers", q,
      (all) => all.map(subscriberChoice)),
    choose: (subscriber) => choose(chosen.pipeline, subscriber),
  });
  return [pipelines.element, subscribers.element];
}

/** `chosen` is kept up to date. `apply` gets the filters that changed. */
export function jobFilters(query, chosen, apply) {
  // The text goes with every change, so the list never differs from what the fields show.
  const change = (changes) => apply({ q: search.value.trim(), ...changes });
  const search = input("q", query.q, {
    type: "search",
    maxlength: 2000,
    "aria-label": "Search jobs",
    placeholder: "Any text in a webhook, or an id",
  });
  const rest = h("div", { class: "fields" },
    pickers(chosen, change),
    field("Status",
      select("status", query.status, [["", "Any status"], ...jobStatuses().map((each) => [each, capitalized(each)])])),
    field("Delivery", select("deliveryStatus", query.deliveryStatus, DELIVERY_STATUSES)),
    field("Event type", input("eventType", query.eventType, { placeholder: "Any type" })),
    field("Delivery id", input("deliveryId", query.deliveryId, { placeholder: "The provider's id" })),
    field("Period", select("minutes", query.minutes, PERIODS)),
    momentField("Since", "since", query.since),
    momentField("Until", "until", query.until));
  const element = h("form", { class: "stack filters", novalidate: true },
    maySearchJobs() && h("div", { class: "row" }, h("div", { class: "grow" }, search), h("button", null, "Search")),
    rest);

  function emptied(...names) {
    for (const control of names.map((name) => element.elements[name])) {
      control.value = "";
      announceEdit(control);
    }
    return Object.fromEntries(names.map((name) => [name, undefined]));
  }

  rest.onchange = ({ target: { name, type, value } }) => {
    if (type === "datetime-local") change({ ...emptied("minutes"), [name]: fromLocalInput(value) });
    else if (name === "minutes") change({ ...emptied("since", "until"), minutes: value });
    else if (name) change({ [name]: value.trim() });
  };
  search.oninput = () => search.value || change();
  element.onsubmit = (event) => {
    event.preventDefault();
    change();
  };
  return element;
}
