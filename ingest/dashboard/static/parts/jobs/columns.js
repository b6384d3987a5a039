// The columns of a list of jobs.
import { withQuery } from "../../core/address.js";
import { h } from "../../core/dom.js";
import { count, duration, plural, size, time } from "../../core/format.js";
import { badge, link, muted, tag } from "../blocks.js";
import { pipelineLabels, pipelineLink, pipelineOf } from "../names.js";

const cause = (text) => text && h("small", { class: "clipped", title: text }, text);

const EVENT = ["Event", ({ eventType }) => eventType ?? muted("–")];
const ACCEPTED = ["Accepted", ({ createdAt }) => time(createdAt), "number"];

export function jobColumns(jobs) {
  const label = pipelineLabels(jobs.map(pipelineOf));
  return [
    ["Job", ({ id }) => link(`/jobs/${id}`, id, "mono"), "lead"],
    ["Status", ({ status, error, reason, repeatCount, bodiesDroppedAt }) => [
      badge(status), " ", repeatCount > 0 && tag(plural(repeatCount, "repeat")),
      bodiesDroppedAt && tag("bodies dropped"), cause(error ?? reason),
    ]],
    ["Pipeline", (job) => pipelineLink(pipelineOf(job), label, "subtle")],
    EVENT,
    ["Size", ({ sizeBytes }) => size(sizeBytes), "number"],
    ACCEPTED,
  ];
}

/** For jobs that were listed by subscriber. */
export const deliveryColumns = (subscriberId) => [
  ["Job", ({ id }) => link(withQuery(`/jobs/${id}`, { subscriberId }), id, "mono"), "lead"],
  ["Delivery", ({ delivery }) => (delivery
    ? [badge(delivery.status), cause(delivery.error ?? delivery.reason ?? delivery.waiting?.message)]
    : badge("skipped"))],
  EVENT,
  ["Attempts", ({ delivery }) => count(delivery?.attempts ?? 0), "number"],
  ["Took", ({ delivery }) => duration(delivery?.durationMs), "number"],
  ACCEPTED,
];
