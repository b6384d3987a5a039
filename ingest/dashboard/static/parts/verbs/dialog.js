// The dialog of retry, cancel, replay, backfill and erase. It counts, acts once that is confirmed, and shows progress.
import { call, get, post } from "../../core/api.js";
import { h, update } from "../../core/dom.js";
import { capitalized, plural } from "../../core/format.js";
import { notify } from "../../core/notices.js";
import { poll } from "../../core/poll.js";
import { badge, link, row } from "../blocks.js";
import { openDialog, STAY_OPEN } from "../dialog.js";
import { button, checkbox, valuesOf } from "../forms/controls.js";
import { isUnderWay, progressOf, statusOf, stopButton } from "./progress.js";

const OPTIONS = {
  reprocess: "Run the pipeline's present actions on the stored payload first (reprocess)",
  ignoreWhen: "Send even where a subscriber's condition excludes the job (ignoreWhen)",
};
const VERBS = {
  retry: { confirm: "Retry now", outcome: "will be tried now" },
  cancel: { confirm: "Cancel deliveries", outcome: "will have waiting deliveries cancelled", danger: true },
  replay: { confirm: "Replay", outcome: "will be replayed", options: ["reprocess", "ignoreWhen"] },
  backfill: { confirm: "Backfill", outcome: "will be sent", options: ["ignoreWhen"] },
  erase: { confirm: "Erase", outcome: "will be erased", danger: true },
};

// Plain HTTP beyond localhost has no crypto.randomUUID.
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

function countText(verb, { count, isExact, reason }) {
  const none = isExact
    ? `There is nothing to ${verb}.`
    : "The search has found no job yet. If you confirm, it goes on searching.";
  const outcome = count ? `${plural(count, "job")} ${VERBS[verb].outcome}.` : none;
  return `${outcome} ${reason ?? ""}`;
}

async function follow(dialog, verb, { operationId, count, reason }, done) {
  const open = new AbortController();
  const [state, buttons] = [h("div", { class: "stack", role: "status" }), h("div", { class: "row end" })];
  const close = button("Close", () => dialog.close());
  let operation = null;
  dialog.addEventListener("close", () => open.abort());
  dialog.replaceChildren(h("div", { class: "stack" },
    dialog.querySelector("h2"), state, reason && h("p", null, reason),
    h("p", { class: "muted" }, "It goes on if you close this, and is listed under ", link("/operations", "Operations"),
      verb === "erase"
        ? ". Stopping it does not bring back what it has erased."
        : ". Stopping a replay or a backfill also cancels what it has not tried yet."),
    h("div", { class: "row end" }, buttons, close)));
  close.focus();
  const refresh = await poll({
    signal: open.signal,
    intervalMs: 500,
    persistent: true,
    wanted: () => !operation || isUnderWay(operation),
    load: () => get(`/operations/${operationId}`),
    show({ data }) {
      operation = data;
      update(state, row(badge(statusOf(data)), h("div", { class: "grow" }, progressOf(data))));
      update(buttons, stopButton(data, () => refresh()));
      if (isUnderWay(data)) return;
      done();
      if (count === 1 && data.status === "completed") {
        notify(`${capitalized(data.verb)} done for 1 job.`);
        dialog.close();
      }
    },
  });
}

/**
 * `request(values)` returns {path, body} for the values of the fields in `content`. `ticked` names options that start
 * ticked. `done` is called when the page behind may have changed.
 */
export function openVerb({ verb, title, content, request, ticked = [], done }) {
  const { confirm, options = [], danger } = VERBS[verb];
  const summary = h("p", { class: "callout", role: "status" });
  let counted = null;
  const dialog = openDialog({
    title,
    content: [content, options.map((name) => checkbox(name, ticked.includes(name), OPTIONS[name])), summary],
    confirm,
    dismiss: "Close",
    danger,
    async work() {
      // The key belongs to the count, so confirming again after a lost answer sends nothing twice.
      const { data } = await call("POST", counted.path, { body: counted.body, idempotencyKey: counted.key });
      if (!data.operationId) throw new Error(data.reason);
      done();
      if (dialog.open) follow(dialog, verb, data, done);
      return STAY_OPEN;
    },
  });
  const [form, confirmButton] = [dialog.querySelector("form"), dialog.querySelector(".primary")];

  async function recount() {
    [counted, confirmButton.disabled] = [null, true];
    if (form.querySelector("input:invalid")) return update(summary, "Finish the date, or clear it, to get a count.");
    const values = { ...valuesOf(form), ...Object.fromEntries(options.map((name) => [name, form[name].checked])) };
    const { path, body } = request(values);
    for (const name of options) body[name] = values[name];
    const mine = (counted = { path, body, key: newKey() });
    summary.textContent = "Counting…";
    const { data, error } = await post(path, { ...body, dryRun: true }).catch((failure) => ({ error: failure }));
    if (mine !== counted) return;
    const outcome = error ? [error.message, " ", button("Count again", recount)] : [countText(verb, data)];
    summary.replaceChildren(...outcome);
    confirmButton.disabled = !data || (!data.count && data.isExact);
  }
  form.oninput = recount;
  recount();
}
