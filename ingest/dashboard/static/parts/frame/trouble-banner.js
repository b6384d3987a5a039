// What holds up every pipeline, and whether the page is out of date. It stands above every page.
import { get } from "../../core/api.js";
import { h, update } from "../../core/dom.js";
import { time } from "../../core/format.js";
import { poll } from "../../core/poll.js";
import { stalest } from "../../core/staleness.js";

export function troubleBanner(signal) {
  const element = h("section", { class: "banner", "aria-label": "Trouble", "aria-live": "assertive" });
  let problems = [];

  function draw() {
    const stale = stalest();
    update(element,
      stale && h("p", { class: "warn", "data-key": "stale" },
        h("b", null, stale.cause), " This page has been out of date since ", time(new Date(stale.loadedAt).toJSON()),
        ", and keeps trying."),
      problems.map(({ code, message }) => h("p", { class: "bad", "data-key": code }, message)));
  }

  function show({ data }) {
    ({ problems } = data);
    draw();
  }

  addEventListener("staleness", draw, { signal });
  poll({ signal, intervalMs: 5000, persistent: true, load: () => get("/overview?minutes=1"), show });
  return element;
}
