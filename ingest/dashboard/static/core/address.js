// The page and its filters live after the # of the URL, so any view can be bookmarked or shared.
import { trackScroll } from "./scroll.js";

export function currentAddress() {
  const [path, ...search] = location.hash.slice(1).split("?");
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(search.join("?"))) };
}

export function withQuery(path, query) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return search ? `${path}?${search}` : path;
}

export function go(path) {
  if (location.hash === `#${path}`) dispatchEvent(new Event("hashchange"));
  else location.hash = path;
}

/** Records changed filters without rebuilding the page, so the focus stays where it is. */
export function record(changes, { replace = false } = {}) {
  const { path, query } = currentAddress();
  const hash = `#${withQuery(path, { ...query, ...changes })}`;
  if (replace || hash === location.hash) history.replaceState(history.state, "", hash);
  else history.pushState(null, "", hash);
  trackScroll();
}
