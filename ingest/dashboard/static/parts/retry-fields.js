// The retry schedule, which pipelines and subscribers both have.
import { field, fields, numberInput, numberOf } from "./forms.js";

const SETTINGS = [
  ["maxAttempts", "Most attempts", 24],
  ["initialDelaySeconds", "First delay (s)", 1],
  ["maxDelaySeconds", "Longest delay (s)", 28800],
];

/** `placeholder` says what an empty field means, where that is not the default. */
export const retryFields = (retry, placeholder) =>
  fields(SETTINGS.map(([name, label, usual]) => field(label, numberInput(name, retry?.[name], placeholder ?? usual))));

export function readRetry(values) {
  const given = SETTINGS.filter(([name]) => values[name]).map(([name]) => [name, numberOf(values[name])]);
  return given.length ? Object.fromEntries(given) : null;
}
