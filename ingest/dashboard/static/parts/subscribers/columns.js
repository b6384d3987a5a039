// Subscribers with their health, limits and switch.
import { patch } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { capitalized, count, deliveries, plural } from "../../core/format.js";
import { notify } from "../../core/notices.js";
import { may } from "../../core/permissions.js";
import { badge, muted, settingsErrorTag, tag } from "../blocks.js";
import { unlessChanged } from "../forms/editor.js";
import { button } from "../forms/controls.js";
import { searchAndSort } from "../listing.js";
import { pipelineLink, pipelineOf, subscriberLink } from "../names.js";

const MOST_COUNTED = 100_000;
const SWITCHES = {
  Enable: [{ disabled: false }, "Enabled. To catch up, backfill it."],
  Resume: [{ paused: false }, "Resumed."],
  Pause: [{ paused: true }, "Paused. Its deliveries wait until you resume it."],
};

export const SUBSCRIBER_FILTERS = searchAndSort("A name, URL or id",
  ["active", "failing", "down", "paused", "disabled"].map((each) => [each, capitalized(each)]));

export const maySwitch = (name) => may("PATCH /subscribers/{id}", ...Object.keys(SWITCHES[name][0]));

/** `name` is Enable, Resume or Pause. */
export async function switchSubscriber({ id, etag }, name, refresh) {
  const [change, message] = SWITCHES[name];
  await unlessChanged(patch(`/subscribers/${id}`, change, etag), refresh);
  await refresh();
  notify(message);
}

export function switchButton(subscriber, refresh, style) {
  const name = { disabled: "Enable", paused: "Resume" }[subscriber.status] ?? "Pause";
  return maySwitch(name) && button(name, () => switchSubscriber(subscriber, name, refresh), { class: style });
}

export const backlogOf = ({ backlog }) => count(backlog) + (backlog >= MOST_COUNTED ? "+" : "");
export const waitingOf = ({ backlog }) => (backlog >= MOST_COUNTED ? "at least " : "") + deliveries(backlog);

export function limitsOf({ ratePerSecond, maxConcurrency, ordered, when, eventTypes, actions, expiresAfterIdleSeconds }) {
  const limits = [
    ratePerSecond && `${ratePerSecond} a second`,
    maxConcurrency && `${maxConcurrency} at a time`,
    ordered && "in order",
    when && "conditional",
    eventTypes.length === 1 && `only ${eventTypes[0]}`,
    eventTypes.length > 1 && plural(eventTypes.length, "event type"),
    actions.length > 0 && plural(actions.length, "own action"),
    expiresAfterIdleSeconds && "temporary",
  ].filter(Boolean);
  return limits.length ? limits.map(tag) : muted("None");
}

/** Subscribers on one RabbitMQ may differ in nothing else. */
function routeOf({ exchange, routingKey }) {
  if (!exchange) return routingKey && h("small", null, `Queue ${routingKey}`);
  return h("small", null, `Exchange ${exchange}`, routingKey && `, routing key ${routingKey}`);
}

/** With `pipelineLabel`, there is a column for the pipeline. */
export const subscriberColumns = (refresh, pipelineLabel) => [
  ["Subscriber", (each) => [subscriberLink(each.id, each.name, each.displayUrl), routeOf(each)], "lead"],
  pipelineLabel && ["Pipeline", (each) => pipelineLink(pipelineOf(each), pipelineLabel, "subtle")],
  ["Health", (each) => [badge(each.status), each.cause && h("small", null, each.cause)]],
  ["Limits", (each) => settingsErrorTag(each) || limitsOf(each)],
  ["Waiting", backlogOf, "number"],
  ["", (each) => switchButton(each, refresh, "small"), "number"],
].filter(Boolean);
