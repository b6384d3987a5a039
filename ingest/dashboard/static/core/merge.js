// Compares settings, and carries the user's changes over to a newer version of them.
import { stringify } from "./exact-json.js";

export const same = (a, b) => stringify(a) === stringify(b);

/** The fields of `mine` that differ from `base`. */
export const changedFields = (base, mine) =>
  Object.fromEntries(Object.entries(mine).filter(([name, value]) => !same(value, base[name])));

const isGroup = (value) => value == null || Object.getPrototypeOf(value) === Object.prototype;

/** Returns each item with its place in `base`, or -1. An edited action stands for the first free one of its type. */
function traced(base, list) {
  const entries = list.map((item) => ({ item, origin: -1 }));
  for (const alike of [same, (a, b) => a?.type !== undefined && a.type === b?.type]) {
    for (const entry of entries.filter(({ origin }) => origin < 0)) {
      const isFree = (place) => entries.every(({ origin }) => origin !== place);
      entry.origin = base.findIndex((item, place) => isFree(place) && alike(item, entry.item));
    }
  }
  return entries;
}

/** Keeps both sides' edits, additions and removals. The order is theirs, unless I have moved something. */
function mergedList(base, myList, theirList) {
  const [mine, theirs] = [traced(base, myList), traced(base, theirList)];
  const order = mine.map(({ origin }) => origin).filter((origin) => origin >= 0);
  const hasMoved = order.some((origin, place) => origin < order[place - 1]);
  const [leading, other] = hasMoved ? [mine, theirs] : [theirs, mine];
  const itemIn = (side, wanted) => side.find(({ origin }) => origin === wanted)?.item;
  const entries = [...leading];
  const placeOf = ({ item, origin }) =>
    entries.findIndex((each) => each.origin === origin && (origin >= 0 || same(each.item, item)));
  for (const [place, entry] of other.entries()) {
    if (placeOf(entry) >= 0) continue;
    const next = other.slice(place + 1).map(placeOf).find((found) => found >= 0);
    entries.splice(next ?? entries.length, 0, entry);
  }
  const itemOf = ({ item, origin }) => {
    if (origin < 0) return item;
    const [myItem, theirItem] = [itemIn(mine, origin), itemIn(theirs, origin)];
    if (myItem !== undefined && theirItem !== undefined) return merged(base[origin], myItem, theirItem);
    return same(item, base[origin]) ? undefined : item; // One side has removed it. It stays if the other has edited it.
  };
  return entries.map(itemOf).filter((item) => item !== undefined);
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
