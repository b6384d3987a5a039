// The verbs on the list of jobs. Where the API cannot select exactly what is listed, the dialog says what to change.
import { h } from "../../core/dom.js";
import { capitalized, time } from "../../core/format.js";
import { may } from "../../core/permissions.js";
import { facts } from "../blocks.js";
import { openDialog } from "../dialog.js";
import { isOpen } from "../jobs/loader.js";
import { openVerb } from "./dialog.js";

const VERBS = { waiting: ["retry", "cancel"], retrying: ["retry", "cancel"], unsent: ["backfill"] };

const callOf = (verb) => (verb === "replay" ? "POST /pipelines/{id}/replay" : `POST /subscribers/{id}/${verb}`);

export const verbsFor = ({ deliveryStatus }) =>
  (VERBS[deliveryStatus] ?? ["replay"]).filter((verb) => may(callOf(verb)));

export const pipelineIn = ({ pipeline, subscriber }) => pipeline ?? subscriber?.pipeline;

/** Returns the `until` that includes a job, and none that is newer. */
export const justAfter = ({ createdAt }) => new Date(Date.parse(createdAt) + 1).toJSON();

function replayRequest(filters, chosen) {
  const { status = "any", subscriberId, deliveryStatus } = filters;
  const pipelineId = pipelineIn(chosen)?.id;
  if (!pipelineId) return { obstacle: "A replay covers one pipeline. Choose a pipeline or a subscriber first." };
  if (isOpen({ status })) {
    return { obstacle: "These jobs have not ended. To try them now, choose a subscriber and the delivery Waiting." };
  }
  if (subscriberId && status === "filtered") {
    return { obstacle: "To send a subscriber what it never got, choose any status and the delivery Never sent." };
  }
  // A completed job would otherwise also go to a subscriber that never had it, and such a job is not listed.
  const narrowed = deliveryStatus ?? (subscriberId && status === "completed" ? "succeeded" : undefined);
  return { path: `/pipelines/${pipelineId}/replay`, body: { ...filters, status, deliveryStatus: narrowed } };
}

function subscriberRequest(verb, { subscriberId, since, until, deliveryStatus, status, q, eventType, deliveryId }) {
  if (!subscriberId) return { obstacle: `A ${verb} covers one subscriber. Choose a subscriber first.` };
  if (deliveryStatus === "retrying") {
    return { obstacle: `A ${verb} also covers deliveries that were never tried. Choose the delivery Waiting first.` };
  }
  if (status || q || eventType || deliveryId) {
    return { obstacle: `A ${verb} is narrowed only by time. Clear the search, status, event type and delivery id.` };
  }
  return { path: `/subscribers/${subscriberId}/${verb}`, body: { since, until } };
}

const repeatsSuccesses = ({ status, deliveryStatus }) =>
  (deliveryStatus ? deliveryStatus === "succeeded" : !status || status === "completed");

export const filterFacts = (filters, chosen) => [
  h("p", null, "This covers every page of the list."),
  facts([
    ["Pipeline", pipelineIn(chosen)?.label],
    ["Subscriber", chosen.subscriber?.label],
    ["Containing", filters.q],
    ["Job status", filters.status],
    ["Delivery status", filters.deliveryStatus],
    ["Event type", filters.eventType],
    ["Delivery id", filters.deliveryId],
    ["Accepted since", filters.since && time(filters.since)],
    ["Accepted until", filters.until && time(filters.until)],
  ]),
];

/** `chosen` holds the pipeline and the subscriber that the filters name. */
export function actOnList(verb, filters, chosen, done) {
  const title = `${capitalized(verb)} the listed jobs`;
  const { obstacle, ...request } =
    verb === "replay" ? replayRequest(filters, chosen) : subscriberRequest(verb, filters);
  if (obstacle) return openDialog({ title, content: obstacle });
  const content = [
    filterFacts(filters, chosen),
    verb === "replay" && repeatsSuccesses(filters) && h("p", { class: "callout warn" },
      "A listed job that was delivered is sent a second time", !filters.subscriberId && ", to every present subscriber",
      ". To avoid that, choose the delivery Failed."),
  ];
  return openVerb({ verb, title, content, request: () => structuredClone(request), done });
}
