// A live table of one of the API's lists. Its search, filters and page are kept in the address.
import { currentAddress, record, withQuery } from "../core/address.js";
import { get } from "../core/api.js";
import { h, update } from "../core/dom.js";
import { poll } from "../core/poll.js";
import { empty } from "./blocks.js";
import { field, input, select, whenTypingRests } from "./forms/controls.js";
import { lastOffset, offsetIn, offsetPager, table } from "./table.js";

const SORTS = [["", "Newest first"], ["oldest", "Oldest first"], ["name", "By name"], ["status", "Trouble first"]];

/** A filter is {name, label}, with the `choices` of a menu or the `placeholder` of a search box. */
export const searchAndSort = (placeholder, statuses) => [
  { name: "q", label: "Search", placeholder },
  { name: "status", label: "Status", choices: [["", "Any status"], ...statuses] },
  { name: "sort", label: "Sort", choices: SORTS },
];

/** `change` gets the changed value by name, and the options of `record`. */
export function filterBar(filters, values, change) {
  function control({ name, choices, placeholder }) {
    const element = choices
      ? select(name, values[name], choices)
      : input(name, values[name], { type: "search", maxlength: 2000, placeholder });
    // Typing may rest after the user has left, when the address is another page's.
    const isOnPage = () => element.isConnected && !element.closest("[inert]");
    const apply = () => isOnPage() && change({ [name]: element.value.trim() }, { replace: !choices });
    element.oninput = choices ? apply : whenTypingRests(apply);
    return element;
  }
  return h("div", { class: "fields filters" }, filters.map((each) => field(each.label, control(each))));
}

/** `columns` gets the refresh function and the rows. A page's second list needs an `offsetName` of its own. */
export async function listing(
  { path, columns, whenEmpty, signal, filters = [], offsetName = "offset", limit = 25, intervalMs = 5000 },
) {
  const { query } = currentAddress();
  const rows = h("div");

  function note(changes, options) {
    Object.assign(query, changes);
    if (!signal.aborted) record(changes, options);
  }

  function change(changes, options) {
    note({ [offsetName]: 0, ...changes }, options);
    refresh();
  }

  async function load() {
    const offset = offsetIn(query[offsetName]);
    const values = Object.fromEntries(filters.map(({ name }) => [name, query[name]]));
    const page = await get(withQuery(path, { ...values, limit, offset }));
    if (!offset || offset < page.pagination.total) return page;
    note({ [offsetName]: lastOffset(page.pagination) }, { replace: true });
    return load();
  }

  function show({ data, pagination }) {
    const isNarrowed = filters.some(({ name }) => name !== "sort" && query[name]);
    const none = () => (isNarrowed ? empty("Nothing matches", "Widen the filters.") : whenEmpty());
    update(rows, pagination.total
      ? [table(columns(() => refresh(), data), data), offsetPager(pagination, (to) => change({ [offsetName]: to }))]
      : none());
  }

  const refresh = await poll({ signal, intervalMs, load, show });
  return { element: h("div", null, filters.length > 0 && filterBar(filters, query, change), rows), refresh };
}
