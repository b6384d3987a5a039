// Tables, and the controls that page through them.
import { withQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { count } from "../core/format.js";
import { poll } from "../core/poll.js";
import { muted, row } from "./blocks.js";

/** A column is [title, cell(item), class]. */
export function table(columns, items) {
  const cells = (item) =>
    columns.map(([title, cell, style]) => h("td", { class: style, "data-title": title }, cell(item)));
  return h("table", null,
    h("thead", null, h("tr", null, columns.map(([title, , style]) => h("th", { scope: "col", class: style }, title)))),
    h("tbody", null, items.map((item) => h("tr", { "data-key": item.id }, cells(item)))));
}

// The `disabled` attribute is avoided, because it would drop the focus on reaching the last page.
const step = (label, onclick) => h("button", { "aria-disabled": String(!onclick), onclick: onclick || null }, label);

export const pager = (summary, ...steps) =>
  h("footer", { class: "pager" }, muted(summary), row(steps.map(([label, onclick]) => step(label, onclick))));

export function offsetPager({ offset, limit, total }, move) {
  if (total <= limit && !offset) return null;
  return pager(
    `${count(offset + 1)}–${count(Math.min(offset + limit, total))} of ${count(total)}`,
    ["Previous", offset > 0 && (() => move(Math.max(0, offset - limit)))],
    ["Next", offset + limit < total && (() => move(offset + limit))]);
}

/** A live table of one of the API's lists, a page at a time. `columns` gets its refresh function and rows. */
export async function listing({ path, columns, whenEmpty, signal, limit = 25, intervalMs = 5000 }) {
  const element = h("div");
  let offset = 0;
  const move = (to) => {
    offset = to;
    refresh();
  };
  const refresh = await poll({
    signal,
    intervalMs,
    load: () => get(withQuery(path, { limit, offset })),
    show: ({ data, pagination }) =>
      update(element,
        pagination.total ? [table(columns(() => refresh(), data), data), offsetPager(pagination, move)] : whenEmpty()),
  });
  return { element, refresh };
}
