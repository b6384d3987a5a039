// Numbers and times, for people.
import { h } from "./dom.js";

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const deliveries = (number) => `${count(number)} ${number === 1 ? "delivery" : "deliveries"}`;
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const MOST_COUNTED = 100_000;

/** The API stops counting a backlog at MOST_COUNTED. */
export const backlogOf = ({ backlog }) => count(backlog) + (backlog >= MOST_COUNTED ? "+" : "");
export const waitingOf = ({ backlog }) => (backlog >= MOST_COUNTED ? "at least " : "") + deliveries(backlog);

const MOST_INDEXES = 20;

/** Which elements of an array a subscriber's condition kept. */
export function keptElements(indexes) {
  const listed = indexes.slice(0, MOST_INDEXES).map((index) => `[${index}]`).join(", ");
  const rest = indexes.length > MOST_INDEXES ? ` and ${count(indexes.length - MOST_INDEXES)} more` : "";
  return `Its condition kept ${plural(indexes.length, "element")} of the array: ${listed}${rest}.`;
}

const rounded = (number) => count(number < 10 ? Math.round(number * 10) / 10 : Math.round(number));

export function duration(ms) {
  if (ms == null) return "–";
  const units = [[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"]];
  const [unitMs, unit] = units.find(([each]) => ms >= each) ?? [1, "ms"];
  return `${rounded(ms / unitMs)} ${unit}`;
}

export function size(bytes) {
  const [unitBytes, unit] = [[1e6, "MB"], [1e3, "kB"]].find(([each]) => bytes >= each) ?? [1, "B"];
  return `${rounded(bytes / unitBytes)} ${unit}`;
}

export const age = (moment) => duration(Math.max(1, Math.round((Date.now() - new Date(moment)) / 1000)) * 1000);

const HOURS = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const CLOCK = new Intl.DateTimeFormat("en", HOURS);
const MOMENT = { month: "short", day: "numeric", ...HOURS, second: "2-digit" };
const FULL = new Intl.DateTimeFormat("en", MOMENT);
const WITH_YEAR = new Intl.DateTimeFormat("en", { year: "numeric", ...MOMENT });

export const clock = (moment) => CLOCK.format(new Date(moment));

/** In the browser's time zone, with UTC on hover. */
export const time = (moment, { withYear = false } = {}) =>
  h("time", { datetime: moment, title: moment }, (withYear ? WITH_YEAR : FULL).format(new Date(moment)));

/** The value of a datetime-local input, and back. */
export function toLocalInput(moment) {
  const date = new Date(moment || NaN);
  return isNaN(date) ? "" : new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}
export const fromLocalInput = (value) => (value ? new Date(value).toISOString() : undefined);
