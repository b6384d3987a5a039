// Asks before the user leaves work that is not saved.
import { ask } from "../dialog.js";

const guarded = new Map();
let question = null;

/**
 * `isChanged` returns whether the element holds unsaved work. It may throw for input that cannot be read, which is
 * unsaved work too. The guard ends when the element leaves the page.
 */
export function guardUnsaved(element, isChanged) {
  guarded.set(element, () => {
    try {
      return isChanged();
    } catch {
      return true;
    }
  });
}

/** Call it before leaving a page whose subject was created or deleted, because its forms no longer matter. */
export const forgetUnsaved = () => guarded.clear();

const hasUnsaved = () => [...guarded].some(([element, isChanged]) => element.isConnected && isChanged());

/** Resolves to whether the page may be left. `pageUrl` is put back into the address bar if the user stays. */
export async function mayLeave(pageUrl = location.href) {
  if (question) return false; // The navigation that raised the question goes on to the latest address.
  if (hasUnsaved()) {
    question = ask({
      title: "Leave without saving?",
      content: "Your changes on this page are not saved.",
      confirm: "Discard changes",
      danger: true,
    });
    const leaves = await question;
    question = null;
    if (!leaves && location.href !== pageUrl) history.pushState(null, "", pageUrl);
    if (!leaves) return false;
  }
  forgetUnsaved();
  return true;
}

addEventListener("beforeunload", (event) => {
  if (hasUnsaved()) event.preventDefault();
});

// A link is held back until the answer, so that staying adds nothing to the history.
addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || !hasUnsaved()) return;
  event.preventDefault();
  if (link.href !== location.href && (await mayLeave())) location.assign(link.href);
});
