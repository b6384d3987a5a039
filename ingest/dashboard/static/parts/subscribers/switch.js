// Pauses, resumes and enables a subscriber.
import { patch } from "../../core/api.js";
import { notify } from "../../core/notices.js";
import { may } from "../../core/permissions.js";
import { button } from "../forms/controls.js";
import { unlessChanged } from "../forms/editor.js";

const SWITCHES = {
  Enable: [{ disabled: false }, "Enabled. To catch up, backfill it."],
  Resume: [{ paused: false }, "Resumed."],
  Pause: [{ paused: true }, "Paused. Its deliveries wait until you resume it."],
};

export const maySwitch = (name) => may("PATCH /subscribers/{id}", ...Object.keys(SWITCHES[name][0]));

/** `name` is Enable, Resume or Pause. */
export async function switchSubscriber({ id, etag }, name, refresh) {
  const [change, message] = SWITCHES[name];
  await unlessChanged(patch(`/subscribers/${id}`, change, etag), refresh);
  await refresh();
  notify(message);
}

export function switchButton(subscriber, refresh, style) {
  const name = { disabled: "Enable", paused: "Resume" }[subscriber.status] ?? "Pause";
  return maySwitch(name) && button(name, () => switchSubscriber(subscriber, name, refresh), { class: style });
}
