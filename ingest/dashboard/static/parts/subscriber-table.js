// Subscribers with their health, limits and switch.
import { patch } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { notify } from "../core/notices.js";
import { badge, muted, settingsErrorTag, tag } from "./blocks.js";
import { unlessChanged } from "./editor.js";
import { button } from "./forms.js";
import { pipelineLink, pipelineOf, subscriberLink } from "./names.js";

const SWITCHES = {
  disabled: ["Enable", { disabled: false }, "Enabled. To catch up, replay its failed and its cancelled jobs."],
  paused: ["Resume", { paused: false }, "Resumed."],
};
const PAUSE = ["Pause", { paused: true }, "Paused. Its deliveries wait until you resume it."];

export function switchButton(subscriber, refresh, style) {
  const [label, change, message] = SWITCHES[subscriber.status] ?? PAUSE;
  const work = async () => {
    await unlessChanged(patch(`/subscribers/${subscriber.id}`, change, subscriber.etag), refresh);
    await refresh();
    notify(message);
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

/** With `pipelineLabel`, there is a column for the pipeline. */
export const subscriberColumns = (refresh, pipelineLabel) => [
  ["Subscriber", ({ id, name, displayUrl }) => subscriberLink(id, name, displayUrl), "lead"],
  pipelineLabel && ["Pipeline", (each) => pipelineLink(pipelineOf(each), pipelineLabel, "subtle")],
  ["Health", (each) => [badge(each.status), each.cause && h("small", null, each.cause)]],
  ["Limits", (each) => settingsErrorTag(each) || limitsOf(each)],
  ["Waiting", backlogOf, "number"],
  ["", (each) => switchButton(each, refresh, "small"), "number"],
].filter(Boolean);
