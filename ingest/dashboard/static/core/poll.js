// Keeps a view fresh at little cost to the server.
import { showOutage } from "./notices.js";

const SHORTEST_INTERVAL_MS = 2000;
// A view that is slow to load is loaded less often: at most a tenth of the time is spent on it.
const REST_PER_LOAD = 10;

/**
 * Loads and shows once, and again at intervals while the tab is visible and `wanted()` holds.
 * Resolves to a function that refreshes at once.
 */
export async function poll({ signal, load, show, intervalMs = SHORTEST_INTERVAL_MS, wanted = () => true }) {
  let [timer, latest] = [0, 0];

  function rest(loadMs = 0) {
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(tick, Math.max(intervalMs, loadMs * REST_PER_LOAD));
  }

  async function loadAndShow(stillWanted = () => true) {
    const [turn, beganMs] = [++latest, performance.now()];
    clearTimeout(timer);
    const value = await load();
    if (turn !== latest || signal.aborted) return;
    if (stillWanted()) show(value);
    showOutage(null);
    rest(performance.now() - beganMs);
  }

  async function refresh(stillWanted) {
    try {
      await loadAndShow(stillWanted);
    } catch (error) {
      if (!signal.aborted) showOutage(error.message);
      rest();
    }
  }

  function tick() {
    if (document.hidden || !wanted()) rest();
    else refresh(wanted);
  }

  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    showOutage(null);
  });
  await loadAndShow();
  return () => {
    // Selected text is never updated, but what the user has just asked for must show.
    if (!getSelection().isCollapsed) getSelection().removeAllRanges();
    return refresh();
  };
}
