// Tables, and the controls that page through them.
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { muted, row } from "./blocks.js";

const MOST_OFFSET = 1_000_000;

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

/** Reads an offset from the address, where anything may have been typed. */
export const offsetIn = (text) => Math.min(MOST_OFFSET, Math.max(0, parseInt(text, 10) || 0));
export const lastOffset = ({ limit, total }) => Math.max(0, Math.ceil(total / limit) - 1) * limit;

export function offsetPager({ offset, limit, total }, move) {
  if (total <= limit && !offset) return null;
  return pager(
    `${count(offset + 1)}–${count(Math.min(offset + limit, total))} of ${count(total)}`,
    ["Previous", offset > 0 && (() => move(Math.max(0, offset - limit)))],
    ["Next", offset + limit < total && (() => move(offset + limit))]);
}
