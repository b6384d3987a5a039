// Which views on screen could not be refreshed, and since when.
const views = new Map();

const announce = () => dispatchEvent(new Event("staleness"));

export function markStale(view, loadedAt, cause) {
  views.set(view, { loadedAt, cause });
  announce();
}

export const markFresh = (view) => views.delete(view) && announce();

/** Returns {loadedAt, cause} of the view that was loaded longest ago, if any is stale. */
export const stalest = () => [...views.values()].sort((a, b) => a.loadedAt - b.loadedAt)[0];
