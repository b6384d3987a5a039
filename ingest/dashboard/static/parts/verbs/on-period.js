// The verbs on a subscriber's page and a pipeline's. Each covers a period that the user may narrow.
import { h } from "../../core/dom.js";
import { fromLocalInput } from "../../core/format.js";
import { field, fields, select } from "../forms/controls.js";
import { momentField } from "../forms/moment-field.js";
import { openVerb } from "./dialog.js";

const ON_SUBSCRIBER = {
  retry: ["Retry what waits", "Its waiting deliveries are tried now, instead of when their waits end."],
  cancel: ["Cancel what waits", "Its waiting deliveries are called off. You can replay them later."],
  backfill: ["Backfill this subscriber",
    "It gets the jobs that it wants now and never got, because it was added later, skipped, disabled or cancelled."],
};
const ENDINGS = [["failed", "Failed: send what did not arrive"], ["cancelled", "Cancelled: send what was called off"]];
const DELIVERIES = [...ENDINGS, ["succeeded", "Succeeded: send them a second time"]];
const JOBS = [
  ...ENDINGS,
  ["filtered", "Filtered: try the filters and conditions again"],
  ["completed", "Completed: send them a second time"],
];

const openForPeriod = ({ content, path, bodyOf = () => ({}), ...rest }) => openVerb({
  ...rest,
  content: [content, fields(momentField("Accepted since", "since"), momentField("Accepted until", "until"))],
  request: (values) =>
    ({ path, body: { ...bodyOf(values), since: fromLocalInput(values.since), until: fromLocalInput(values.until) } }),
});

/** `verb` is retry, cancel or backfill. */
export function actOnSubscriber(verb, id, done) {
  const [title, explanation] = ON_SUBSCRIBER[verb];
  openForPeriod({ verb, title, content: h("p", null, explanation), path: `/subscribers/${id}/${verb}`, done });
}

export const replayToSubscriber = ({ id, pipelineId }, done) => openForPeriod({
  verb: "replay",
  title: "Replay to this subscriber",
  content: field("Deliveries", select("deliveryStatus", "failed", DELIVERIES)),
  path: `/pipelines/${pipelineId}/replay`,
  bodyOf: ({ deliveryStatus }) => ({ subscriberId: id, deliveryStatus }),
  done,
});

export const replayPipeline = (id, done) => openForPeriod({
  verb: "replay",
  title: "Replay this pipeline's jobs",
  content: field("Jobs", select("status", "failed", JOBS)),
  path: `/pipelines/${id}/replay`,
  // A delivery may have failed or been cancelled in a job that has another status.
  bodyOf: ({ status }) => ({ failed: {}, cancelled: { deliveryStatus: status } })[status] ?? { status },
  done,
});
