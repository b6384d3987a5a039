// A subscriber's settings as form fields.
import { checkbox, field, fields, input, linesOf, numberInput, numberOf, textArea } from "./forms.js";
import { readRetry, retryFields } from "./retry-fields.js";

export function subscriberFields(subscriber = {}) {
  const headers = Object.entries(subscriber.headers ?? {}).map(([name, value]) => `${name}: ${value}`);
  return [
    field("URL", input("url", subscriber.url, { required: true, placeholder: "https://example.com/hook" })),
    fields(
      field("Timeout (s)", numberInput("timeoutSeconds", subscriber.timeoutSeconds, 15)),
      field("Most at a time", numberInput("maxConcurrency", subscriber.maxConcurrency, "No limit")),
      field("Most a second", numberInput("ratePerSecond", subscriber.ratePerSecond, "No limit"))),
    retryFields(subscriber.retry, "As the pipeline"),
    checkbox("ordered", subscriber.ordered, "Deliver in order"),
    fields(
      field("Order key", input("orderKey", subscriber.orderKey), "In order, only equal values of this field wait."),
      field("Only when", input("when", subscriber.when), "JMESPath, such as body.total > `100`")),
    field("Headers", textArea("headers", headers.join("\n"), { rows: 2, placeholder: "Name: value" }),
      "One a line. Values are never shown again, and *** keeps a saved one."),
  ];
}

function readHeader(line) {
  const [name, ...value] = line.split(":");
  if (!value.length) throw new Error("Write each header as Name: value.");
  return [name.trim(), value.join(":").trim()];
}

export const readSubscriber = (values) => ({
  url: values.url,
  timeoutSeconds: numberOf(values.timeoutSeconds) ?? 15,
  maxConcurrency: numberOf(values.maxConcurrency),
  ratePerSecond: numberOf(values.ratePerSecond),
  retry: readRetry(values),
  ordered: Boolean(values.ordered),
  orderKey: values.orderKey.trim() || null,
  when: values.when.trim() || null,
  headers: Object.fromEntries(linesOf(values.headers).map(readHeader)),
});
