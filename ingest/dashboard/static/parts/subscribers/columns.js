// The columns and filters of a list of subscribers.
import { h } from "../../core/dom.js";
import { backlogOf, capitalized, plural } from "../../core/format.js";
import { badge, muted, settingsErrorTag, tag } from "../blocks.js";
import { searchAndSort } from "../listing.js";
import { pipelineLink, pipelineOf, subscriberLink } from "../names.js";
import { switchButton } from "./switch.js";

export const SUBSCRIBER_FILTERS = searchAndSort("A name, URL or id",
  ["active", "failing", "down", "paused", "disabled"].map((each) => [each, capitalized(each)]));

export function limitsOf(subscriber) {
  const { ratePerSecond, maxConcurrency, ordered, when, eventTypes, actions, expiresAfterIdleSeconds } = subscriber;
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
