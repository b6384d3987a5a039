// How far an operation has come, and the button that stops it.
import { remove } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { count, deliveries, plural } from "../../core/format.js";
import { mayStop } from "../../core/permissions.js";
import { button } from "../forms/controls.js";

export const isUnderWay = ({ status, waiting }) => status === "running" || (status !== "stopped" && waiting > 0);

/** One that has handed over all its jobs is still sending until each was tried. */
export const statusOf = ({ status, waiting }) => (status === "completed" && waiting > 0 ? "sending" : status);

export function progressOf({ status, done, total, waiting }) {
  const jobs = total === null ? plural(done, "job") : `${count(done)} of ${plural(total, "job")}`;
  if (status === "stopped") return h("small", null, `It had taken up ${jobs}.`);
  const fraction = total ? Math.max(0, done - waiting) / total : Number(status === "completed");
  return h("div", { class: "progress" },
    h("progress", { value: total === null && status === "running" ? null : fraction, "aria-label": "Progress" }),
    h("small", null, jobs, waiting > 0 && `, ${deliveries(waiting)} still to be tried`));
}

export function stopButton(operation, refresh, style = "") {
  async function stop() {
    await remove(`/operations/${operation.id}`);
    await refresh();
  }
  return isUnderWay(operation) && mayStop(operation)
    && button("Stop", stop, { class: `danger ${style}`, "data-key": "stop" });
}
