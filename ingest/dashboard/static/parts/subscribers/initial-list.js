// The subscribers that a new pipeline starts with. Their other settings are on their own pages, once it is saved.
import { h } from "../../core/dom.js";
import { subscriberSchema } from "../../core/schema.js";
import { targetOf, urlsOf } from "../../core/urls.js";
import { row } from "../blocks.js";
import { field, fields, group, input, textArea } from "../forms/controls.js";
import { addButton, addEntry } from "../forms/entry-list.js";
import { FieldError, named, readAt } from "../forms/problems.js";
import { EXAMPLE_URLS, requireBrokerUrl } from "./destination-fields.js";

const KINDS = {
  broker: { title: "RabbitMQ", settings: ["url", "name", "exchange", "routingKey"] },
  pull: { title: "Subscriber that pulls", settings: ["name"], fixed: { pull: true } },
};

/** Returns {element, title, read}. */
function destinationRow(kind) {
  const { title, settings, fixed } = KINDS[kind];
  const controls = settings.map((name) =>
    [name, input(null, "", name === "url" ? { required: true, placeholder: EXAMPLE_URLS[kind] } : {})]);
  const labelled = ([name, control]) => {
    const label = name === "url" ? "URL" : subscriberSchema()[name].title;
    return named(field(label, control), name, label);
  };
  const [first, ...others] = controls.map(labelled);
  const element = group(title, first, others.length > 0 && fields(others));
  element.classList.add("grow");
  return {
    element,
    title,
    read() {
      for (const [name, control] of controls) if (name === "url") requireBrokerUrl(control);
      const given = controls.map(([name, { value }]) => [name, value.trim()]).filter(([, value]) => value);
      return { ...Object.fromEntries(given), ...fixed };
    },
  };
}

export function initialSubscribers() {
  const urls = textArea(null, "", { placeholder: EXAMPLE_URLS.http });
  const list = h("ul", { class: "entries destinations" });
  const rows = new WeakMap();
  const httpUrls = () => readAt(urls, () => urlsOf(urls.value));

  function adder(label, kind) {
    const element = addButton(label, () => {
      const added = destinationRow(kind);
      const item = addEntry(list, added.title, added.element, element);
      rows.set(item, added);
      return item;
    });
    return element;
  }

  return {
    element: [
      named(field("Subscriber URLs", urls, "HTTP URLs: one a line, or with commas, semicolons or spaces between them."),
        "subscriberUrls", "Subscriber URLs"),
      list,
      row(adder("Add a RabbitMQ", "broker"), adder("Add a subscriber that pulls", "pull")),
    ],
    read() {
      const entries = httpUrls().map((url) => ({ url }));
      for (const item of list.children) {
        const { element, title, read } = rows.get(item);
        named(element, `subscribers[${entries.length}]`, title);
        const entry = read();
        if (entry.url && entries.some((other) => other.url && targetOf(other) === targetOf(entry))) {
          throw new FieldError(element, "This RabbitMQ is given twice with one exchange and routing key. Remove one.");
        }
        entries.push(entry);
      }
      return entries;
    },
    /** Makes the API's problems with the HTTP URLs stand beside the one field that holds them all. */
    placeProblems({ details = [] }) {
      for (const detail of details) {
        const index = /^subscribers\[(\d+)]/.exec(detail.field)?.[1];
        if (index < httpUrls().length) detail.field = `subscriberUrls[${index}]`;
      }
    },
  };
}
