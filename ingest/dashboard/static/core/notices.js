// Short messages in the corner, which screen readers announce.
import { h } from "./dom.js";

const SHOWN_MS = 5000;
const area = document.getElementById("notices");
const outage = h("p", { class: "notice bad" });

export function notify(message, tone = "") {
  const notice = area.appendChild(h("p", { class: `notice ${tone}` }, message));
  setTimeout(() => notice.remove(), SHOWN_MS);
}

/** Stays until it is called with null. */
export function showOutage(cause) {
  if (!cause) return outage.remove();
  const message = `This page is out of date. ${cause}`;
  if (outage.textContent !== message) outage.textContent = message;
  if (!outage.isConnected) area.append(outage);
}
