// Chooses one of thousands by looking them up as the user types.
import { h } from "../../core/dom.js";
import { count } from "../../core/format.js";
import { field, input, whenTypingRests } from "./controls.js";

/**
 * `find(text)` resolves to {choices, total}, and a choice is {id, label, note}. `choose` gets one, or null when the
 * field is emptied. Returns the element, and a function that sets the choice.
 */
export function picker({ label, placeholder, chosen, find, choose }) {
  const box = input(null, chosen?.label,
    { type: "search", role: "combobox", "aria-autocomplete": "list", "aria-expanded": "false", placeholder });
  const element = field(label, box);
  const list = h("ul", { role: "listbox", id: `${box.id}-list`, "aria-label": `${label} choices`, hidden: true });
  let [choices, active, latest] = [[], -1, 0];
  box.setAttribute("aria-controls", list.id);
  element.classList.add("picker");
  element.append(list);

  function activate(index) {
    active = index;
    choices.forEach((_, at) => (list.children[at].ariaSelected = String(at === index)));
    box.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  function set(choice) {
    [chosen, choices] = [choice, []];
    latest++;
    box.value = choice?.label ?? "";
    [list.hidden, box.ariaExpanded] = [true, "false"];
  }

  function pick(choice) {
    set(choice);
    choose(choice);
  }

  const option = (choice, index) =>
    h("li", { role: "option", id: `${list.id}-${index}`, onclick: () => pick(choice) },
      choice.label, choice.note && h("small", null, choice.note));

  async function lookUp() {
    if (document.activeElement !== box) return;
    const [turn, text] = [++latest, box.value === chosen?.label ? "" : box.value.trim()];
    const found = await find(text).catch(({ message }) => ({ choices: [], total: 0, message }));
    if (turn !== latest) return;
    ({ choices } = found);
    const more = found.total - choices.length;
    const none = found.message ?? "None matches.";
    const remark = choices.length ? more > 0 && `Type to search ${count(more)} more.` : none;
    list.replaceChildren(...choices.map(option), remark ? h("li", { class: "muted", role: "none" }, remark) : "");
    [list.hidden, box.ariaExpanded] = [false, "true"];
    activate(text && choices.length ? 0 : -1);
  }

  const lookUpSoon = whenTypingRests(lookUp);
  box.oninput = () => {
    latest++;
    activate(-1); // Enter must not take a choice that was found for other text.
    if (!box.value && chosen) pick(null);
    lookUpSoon();
  };
  box.onfocus = () => {
    box.select();
    lookUp();
  };
  box.onclick = () => list.hidden && lookUp();
  box.onblur = () => set(chosen);
  box.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (move && list.hidden) lookUp();
    else if (move) activate(Math.max(0, Math.min(choices.length - 1, active + move)));
    else if (event.key === "Enter" && choices[active]) pick(choices[active]);
    else if (event.key === "Escape") set(chosen);
    else return;
    event.preventDefault();
  };
  list.onmousedown = (event) => event.preventDefault(); // Losing the focus would close the list before the click.
  return { element, set };
}
