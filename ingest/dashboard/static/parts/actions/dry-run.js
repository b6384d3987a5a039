// Tries the actions as they stand in the editor, saved or not.
import { post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { Exact } from "../../core/exact-json.js";
import { muted, row } from "../blocks.js";
import { clearProblems, problemsOf, showProblems } from "../forms/problems.js";
import { dryRunInput } from "./dry-run-input.js";
import { pipelineOutcome, subscriberOutcome } from "./dry-run-outcome.js";

const TYPING_PAUSE_MS = 400;
const KEEP = { data: { result: Exact, subscriberResults: [{ result: Exact }] } };

/**
 * `pipelineId` is null before the first save. `readSettings` returns what to try, such as {actions}, from the fields in
 * `form`. Once the user has pressed Run, every edit there or here runs it again. `subscribers` returns those of the
 * pipeline's subscribers that the page knows.
 */
export function dryRun(pipelineId, form, readSettings, subscribers = () => []) {
  const subject = dryRunInput(pipelineId);
  const shown = h("div", { class: "stack", role: "status", "aria-label": "Dry run outcome" });
  const runButton = h("button", { type: "button", onclick: runNow }, "Run");
  // This is no form element, because the page for a new pipeline has it inside that pipeline's form.
  const element = h("div", { class: "stack" },
    subject.element, row(runButton, muted("Nothing is stored or sent.")), shown);
  let [latest, timer] = [0, 0];

  /** Removes the result, and makes any answer that is still on its way obsolete. Returns the new run's number. */
  function begin() {
    clearTimeout(timer);
    shown.replaceChildren(muted("Running…"));
    return ++latest;
  }

  /** `place` takes the problems, and returns the messages to show in place of a result. */
  async function run(place) {
    const turn = begin();
    let content;
    try {
      const body = { ...readSettings(), ...(await subject.read()) };
      const path = pipelineId ? `/pipelines/${pipelineId}/test` : "/pipelines/test";
      const { data } = await post(path, body, KEEP);
      content = body.subscriberActions
        ? subscriberOutcome(data)
        : pipelineOutcome(data, Boolean(pipelineId), subscribers());
    } catch (error) {
      if (turn !== latest) return;
      // A subscriber's form knows its actions by the name under which they are saved.
      for (const detail of error.details ?? []) detail.field = detail.field.replace(/^subscriberActions/, "actions");
      content = place(problemsOf(error, element, form)).map((message) => h("p", { class: "callout bad" }, message));
    }
    if (turn === latest) shown.replaceChildren(...content.flat(Infinity).filter(Boolean));
  }

  function runNow() {
    for (const each of [form, element]) clearProblems(each);
    run(showProblems);
  }

  // The user is still typing, so a problem neither marks its field nor takes the focus.
  function follow() {
    if (!latest) return;
    begin();
    const messagesOf = (problems) => problems.map(({ message }) => message);
    timer = setTimeout(() => element.isConnected && run(messagesOf), TYPING_PAUSE_MS);
  }

  for (const each of [form, element]) each.addEventListener("input", follow);
  element.onkeydown = (event) => {
    if (event.key !== "Enter" || !event.target.matches("input, select")) return;
    event.preventDefault();
    runNow();
  };
  return element;
}

/** Tries the actions in a subscriber's form. `frame` wraps the dry run, and is shown while the form has an action. */
export function subscriberDryRun(pipelineId, form, readActions, frame) {
  const element = frame(dryRun(pipelineId, form, () => ({ subscriberActions: readActions() })));
  const follow = () => (element.hidden = !form.querySelector(".action"));
  form.addEventListener("input", follow);
  follow();
  return element;
}
