// Copies text to the clipboard, or downloads it.
import { h } from "../core/dom.js";
import { notify } from "../core/notices.js";
import { button } from "./forms/controls.js";

async function copy(text) {
  if (navigator.clipboard) await navigator.clipboard.writeText(text);
  else {
    // Plain HTTP beyond localhost has no clipboard API.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    if (!copied) throw new Error("The browser refused to copy. Select the text instead.");
  }
  notify("Copied.");
}

export const copyButton = (text, name) => button("Copy", () => copy(text), { "aria-label": `Copy ${name}` });

export const copyable = (text, name) => h("div", { class: "copyable" }, h("code", null, text), copyButton(text, name));

export function download({ content, name }) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
