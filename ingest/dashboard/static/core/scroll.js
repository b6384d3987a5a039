// Where each entry of the history was scrolled to. The browser would restore that before the page has loaded.
const positions = new Map();
let shownEntry = null;

history.scrollRestoration = "manual";
addEventListener("scroll", () => positions.set(shownEntry, scrollY));

/** Call it when the page on screen has got a new entry. */
export function trackScroll() {
  if (!history.state) history.replaceState({ entry: Math.random() }, "");
  shownEntry = history.state.entry;
  positions.set(shownEntry, scrollY);
}

export function restoreScroll() {
  scrollTo(0, positions.get(history.state?.entry) ?? 0);
  trackScroll();
}
