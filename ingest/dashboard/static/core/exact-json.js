// JSON.parse rounds long numbers, reorders numeric keys and drops repeated ones, so users' JSON stays text.

/** JSON text that is passed along untouched. */
export class Exact {
  constructor(text) {
    this.text = text;
  }
}

const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] =
  [...'"\\[]{}'].map((c) => c.charCodeAt(0));
const SCALAR = /[^\s,\]}]*/y;
const SPACE = /\s*/y;
const SEPARATORS = /[\s,:]*/y;

function past(pattern, text, at) {
  pattern.lastIndex = at;
  pattern.test(text);
  return pattern.lastIndex;
}

function stringEnd(text, start) {
  let at = start + 1;
  while (at < text.length && text.charCodeAt(at) !== QUOTE) at += text.charCodeAt(at) === BACKSLASH ? 2 : 1;
  return at + 1;
}

function valueEnd(text, start) {
  if (!'"[{'.includes(text[start])) return past(SCALAR, text, start);
  let [at, depth] = [start, 0];
  do {
    const code = text.charCodeAt(at);
    at = code === QUOTE ? stringEnd(text, at) : at + 1;
    if (code === OPEN_ARRAY || code === OPEN_OBJECT) depth++;
    else if (code === CLOSE_ARRAY || code === CLOSE_OBJECT) depth--;
  } while (depth > 0 && at < text.length);
  return at;
}

function read(text, start, shape) {
  if (!shape || shape === Exact || !"[{".includes(text[start])) {
    const end = valueEnd(text, start);
    return [shape === Exact ? new Exact(text.slice(start, end)) : JSON.parse(text.slice(start, end)), end];
  }
  const whole = text[start] === "[" ? [] : {};
  let at = past(SEPARATORS, text, start + 1);
  while (!"]}".includes(text[at])) {
    let key = whole.length;
    if (!Array.isArray(whole)) [key, at] = read(text, at);
    [whole[key], at] = read(text, past(SEPARATORS, text, at), shape[Array.isArray(whole) ? 0 : key]);
    at = past(SEPARATORS, text, at);
  }
  return [whole, at + 1];
}

/** Like JSON.parse, but keeps as text the places that `shape` marks, as in {actions: [{config: Exact}]}. */
export const parseKeeping = (text, shape) => (shape ? read(text, past(SPACE, text, 0), shape)[0] : JSON.parse(text));

function objectText(entries) {
  const given = entries.filter(([, each]) => each !== undefined);
  return `{${given.map(([key, each]) => `${JSON.stringify(key)}:${stringify(each)}`)}}`;
}

export function stringify(value) {
  if (value instanceof Exact) return value.text;
  if (Array.isArray(value)) return `[${value.map(stringify)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return objectText(Object.entries(value));
}

/** Returns a Map of an Exact object's members in their order, each as Exact. */
export function membersOf({ text }) {
  const members = new Map();
  for (let at = past(SEPARATORS, text, text.indexOf("{") + 1); text[at] !== "}"; ) {
    const [name, nameEnd] = read(text, at);
    const [value, end] = read(text, past(SEPARATORS, text, nameEnd), Exact);
    members.set(name, value);
    at = past(SEPARATORS, text, end);
  }
  return members;
}

/** The reverse of membersOf. */
export const objectOf = (members) => new Exact(objectText([...members]));

/** What a user typed, once it is known to be one JSON value. */
export function typedJson(text, name) {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Error(`${name} is not valid JSON: ${error.message}`);
  }
  return new Exact(text);
}

/** Yields [kind, text] for the indented form. It is lazy, so the start of a huge text is cheap. */
export function* indentedTokens(text) {
  let depth = 0;
  const newLine = () => ["space", `\n${"  ".repeat(depth)}`];
  for (let at = past(SPACE, text, 0); at < text.length; ) {
    const first = text[at];
    const end = "[]{},:".includes(first) ? at + 1 : valueEnd(text, at);
    let next = past(SPACE, text, end);
    if ("[{".includes(first) && "]}".includes(text[next])) {
      yield ["mark", first + text[next]];
      next = past(SPACE, text, next + 1);
    } else if ("[{,".includes(first)) {
      if (first !== ",") depth++;
      yield* [["mark", first], newLine()];
    } else if ("]}".includes(first)) {
      depth--;
      yield* [newLine(), ["mark", first]];
    } else if (first === ":") yield ["mark", ": "];
    else yield [first !== '"' ? "literal" : text[next] === ":" ? "key" : "string", text.slice(at, end)];
    at = next;
  }
}

export const indented = (text) => Array.from(indentedTokens(text), ([, token]) => token).join("");
