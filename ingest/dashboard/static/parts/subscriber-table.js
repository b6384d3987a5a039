// Subscribers with their health, limits and switch.
import { patch } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { notify } from "../core/notices.js";
import { badge, link, muted, tag } from "./blocks.js";
import { button } from "./forms.js";

const SWITCHES = {
  disabled: ["Enable", { disabled: false }, "Enabled. Replay what failed while it was disabled."],
  paused: ["Resume", { paused: false }, "Resumed."],
};
const PAUSE = ["Pause", { paused: true }, "Paused. Its deliveries wait until you resume it."];

export function switchButton(subscriber, refresh, style) {
  const [label, change, message] = SWITCHES[subscriber.status] ?? PAUSE;
  const work = async () => {
    await patch(`/subscribers/${subscriber.id}`, change);
    notify(message);
    await refresh();
  };
  return button(label, work, { class: style });
}

export const backlogOf = ({ backlog }) => count(backlog) + (backlog >= 100_000 ? "+" : "");

export function limitsOf({ ratePerSecond, maxConcurrency, ordered, when }) {
  const limits = [
    ratePerSecond && `${ratePerSecond} a second`,
    maxConcurrency && `${maxConcurrency} at a time`,
    ordered && "in order",
    when && "conditional",
  ].filter(Boolean);
  return limits.length ? limits.map(tag) : muted("None");
}

export const subscriberColumns = (refresh, withPipeline) => [
  ["Subscriber", (each) => link(`/subscribers/${each.id}`, each.url, "mono"), "lead"],
  withPipeline && ["Pipeline", (each) => link(`/pipelines/${each.pipelineId}`, each.pipelineName, "subtle")],
  ["Health", (each) => [badge(each.status), each.cause && h("small", null, each.cause)]],
  ["Limits", limitsOf],
  ["Waiting", backlogOf, "number"],
  ["", (each) => switchButton(each, refresh, "small"), "number"],
].filter(Boolean);
