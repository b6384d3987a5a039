// Whether a pipeline works, and its traffic of the last hour.
import { withQuery } from "../../core/address.js";
import { h, update } from "../../core/dom.js";
import { age, backlogOf, count, plural, time } from "../../core/format.js";
import { mayOpen } from "../../core/permissions.js";
import { badge, card, figure, link, muted, padded, row, toneOf } from "../blocks.js";
import { chart } from "../chart.js";

export const FAULTS = { actions: "Its actions fail", signatures: "It refuses signatures" };

const TRAFFIC = [
  { key: "accepted", label: "Accepted", tone: "busy" },
  { key: "failedActions", label: "Failed actions", tone: "warn" },
  { key: "failedDeliveries", label: "Failed deliveries", tone: "bad" },
];

/** Each tag leads to the subscribers that it counts. */
export const troubledSubscribers = ({ id, health }) =>
  Object.entries(health.subscribers).map(([status, number]) =>
    link(withQuery(`/pipelines/${id}`, { status }), `${count(number)} ${status}`, `tag ${toneOf(status)}`));

export const faultsOf = ({ health }) =>
  Object.keys(FAULTS).filter((fault) => health[fault]).map((fault) => ({ fault, ...health[fault] }));

export const faultText = ({ fault, since, lastError, lastJobId }) => [
  h("b", null, FAULTS[fault]), " since ", time(since), `: ${lastError} `,
  lastJobId && mayOpen("/jobs") && link(`/jobs/${lastJobId}`, "Open the last such job"),
];

function figures({ id }, { total, refused, lastAcceptedAt, pendingJobs, ...activity }) {
  const jobs = (text, filters) => link(withQuery("/jobs", { pipelineId: id, ...filters }), text);
  return [
    figure("Accepted", count(total.accepted), lastAcceptedAt ? `the last ${age(lastAcceptedAt)} ago` : "none yet"),
    figure("Refused", count(refused) + (refused >= 100 ? "+" : ""), "in the last hour"),
    figure("Failed actions", count(total.failedActions), jobs("failed jobs", { status: "failed", minutes: 60 })),
    figure("Failed deliveries", count(total.failedDeliveries),
      jobs("in the last hour", { deliveryStatus: "failed", minutes: 60 })),
    figure("Waiting", backlogOf(activity), pendingJobs
      ? jobs(`and ${plural(pendingJobs, "job")} for actions`, { status: "pending" })
      : jobs("deliveries", { deliveryStatus: "waiting" })),
  ];
}

const days = (number) => `${number} ${number === 1 ? "day" : "days"}`;

function retentionText({ retentionDays, bodyRetentionDays }) {
  const bodies = bodyRetentionDays === 0 ? "once a job has succeeded" : `${days(bodyRetentionDays)} after a job ends`;
  return [
    retentionDays != null && `Jobs are deleted ${days(retentionDays)} after they end. `,
    bodyRetentionDays != null && `Bodies are dropped ${bodies}.`,
  ];
}

export function pipelineHealth() {
  const [state, top] = [padded(), h("div", { class: "figures" })];
  const traffic = chart({ name: "Traffic over time", series: TRAFFIC, format: count, lastIsPartial: true });
  return {
    elements: [card(null, null, state), top, card("Traffic", muted("in the last hour"), traffic.element)],
    show(pipeline, activity) {
      update(state,
        row(badge(pipeline.status), plural(pipeline.subscriberCount, "subscriber"), troubledSubscribers(pipeline)),
        h("small", null, retentionText(pipeline)),
        faultsOf(pipeline).map((each) => h("p", { class: "callout bad" }, faultText(each))));
      update(top, figures(pipeline, activity));
      traffic.show(activity.traffic, activity.total);
    },
  };
}
