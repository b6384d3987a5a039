// Compares settings, and carries the user's changes over to a newer version of them.
import { stringify } from "./exact-json.js";

export const same = (a, b) => stringify(a) === stringify(b);

/** The fields of `mine` that differ from `base`. */
export const changedFields = (base, mine) =>
  Object.fromEntries(Object.entries(mine).filter(([name, value]) => !same(value, base[name])));

const isGroup = (value) => value == null || Object.getPrototypeOf(value) === Object.prototype;

/** Returns `mine` without the items that `theirs` removed, and with each that it added after its neighbour there. */
function mergedList(base, mine, theirs) {
  const has = (list, item) => list.some((each) => same(each, item));
  const items = mine.filter((item) => has(theirs, item) || !has(base, item));
  let place = 0;
  for (const item of theirs) {
    const found = items.findIndex((each) => same(each, item));
    if (found >= 0) place = found + 1;
    else if (!has(base, item)) items.splice(place++, 0, item);
  }
  return items;
}

/** A three-way merge. Where both sides changed one value, mine wins. */
export function merged(base, mine, theirs) {
  const sides = [base, mine, theirs];
  if (same(mine, base)) return theirs;
  if (same(theirs, base)) return mine;
  if (sides.every(Array.isArray)) return mergedList(...sides);
  if (!sides.every(isGroup) || !(mine || theirs)) return mine;
  const groups = sides.map((side) => new Map(Object.entries(side ?? {})));
  const names = new Set(groups.flatMap((group) => [...group.keys()]));
  const entries = [...names].map((name) => [name, merged(...groups.map((group) => group.get(name)))]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}
