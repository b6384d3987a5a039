// Keeps a view fresh at little cost to the server.
import { markFresh, markStale } from "./staleness.js";

// A view that is slow to load is loaded less often, but one slow answer must not stop it for long.
const REST_PER_LOAD = 10;
const LONGEST_REST_MS = 15_000;
const SLOW_MS = 6000;

/**
 * Loads and shows once, and again at intervals while the tab is visible and `wanted()` holds. `intervalMs` may be a
 * function. It rejects if the first load fails, unless it is `persistent`.
 * Resolves to a function that refreshes at once.
 */
export async function poll({ signal, load, show, intervalMs = 2000, wanted = () => true, persistent = false }) {
  const view = Symbol();
  let [timer, latest, loadedAt] = [0, 0, Date.now()];

  function schedule(work, delayMs) {
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(work, delayMs);
  }

  function rest(loadMs = 0) {
    const usualMs = typeof intervalMs === "function" ? intervalMs() : intervalMs;
    schedule(tick, Math.max(usualMs, Math.min(LONGEST_REST_MS, loadMs * REST_PER_LOAD)));
  }

  async function loadAndShow(stillWanted = () => true) {
    const [turn, beganMs] = [++latest, performance.now()];
    const isLatest = () => turn === latest && !signal.aborted;
    schedule(() => markStale(view, loadedAt, "Fanpost is slow to answer."), SLOW_MS);
    try {
      const value = await load();
      if (!isLatest()) return;
      if (stillWanted()) show(value);
      loadedAt = Date.now();
      markFresh(view);
      rest(performance.now() - beganMs);
    } catch (error) {
      if (!isLatest()) return;
      if (turn === 1 && !persistent) throw error;
      markStale(view, loadedAt, error.message);
      rest();
    }
  }

  function tick() {
    if (document.hidden || !wanted()) rest();
    else loadAndShow(wanted);
  }

  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    markFresh(view);
  });
  await loadAndShow();
  return () => {
    // Selected text is never updated, but what the user has just asked for must show.
    if (!getSelection().isCollapsed) getSelection().removeAllRanges();
    return loadAndShow();
  };
}
