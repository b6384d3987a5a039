// The subscribers that a new pipeline starts with. Their other settings are on their own pages, once it is saved.
import { h } from "../../core/dom.js";
import { subscriberSchema } from "../../core/schema.js";
import { urlsOf } from "../../core/urls.js";
import { row } from "../blocks.js";
import { field, fields, group, input, textArea } from "../forms/controls.js";
import { addButton, addEntry } from "../forms/entry-list.js";
import { named, readAt } from "../forms/problems.js";
import { EXAMPLE_URLS } from "./destination-fields.js";

const KINDS = {
  broker: { title: "RabbitMQ", settings: ["name", "url", "exchange", "routingKey"] },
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
  const element = group(title, fields(controls.map(labelled)));
  element.classList.add("grow");
  return {
    element,
    title,
    read() {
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
        entries.push(read());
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
