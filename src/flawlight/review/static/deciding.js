/** The dialogs in which the inspector decides, signs, and says where the scan is. */

import { announce, byId, fill, find, make } from "./dom.js";
import { refresh } from "./following.js";
import { ask, field } from "./forms.js";
import { selectNextQuestion } from "./lists.js";
import { earlier, post } from "./server.js";
import { signReview } from "./signing.js";
import { asked, grid, measured, position, select, selecting, state } from "./state.js";

/**
 * @param {string} title @param {string} verb That on the button.
 * @param {(values: Record<string, string>) => object} decision Gives it as the server takes it.
 * @param {{ kind?: string, size?: "needed" | "optional", choices?: HTMLElement[] }} [extras] The further fields.
 */
export function askDecision(title, verb, decision, { kind, size, choices = [] } = {}) {
  if (!state.review || earlier) return announce("Only the latest revision can be changed.");
  const form = find("#decision form", HTMLFormElement);
  const kinds = find("select", HTMLSelectElement, form);
  find("h2", HTMLElement, form).textContent = title;
  find("[type=submit]", HTMLElement, form).textContent = verb;
  fill(byId("choices"), ...choices);
  fill(kinds, ...state.review.kinds.map((name) => make("option", { selected: name === kind }, name)));
  kinds.disabled = !kind;
  kinds.onkeydown = (event) => {
    if (event.key === "Enter") form.requestSubmit();
    return event.key !== "Enter";
  };
  const length = size === "needed" && measured() ? measured().toFixed(grid.digits + 1) : "";
  Object.assign(field(form, "size"), { disabled: !size, required: size === "needed", value: length });
  byId("size-label").textContent = `Diameter in ${grid.unit}${size === "needed" ? "" : ", if you measured it"}`;
  field(form, "reason").value = "";
  const [{ revision, record, queue }, key] = [state.review, asked()?.key];
  const given = new Set(record.map(({ reason }) => reason).reverse());
  fill(byId("reasons"), ...Array.from(given, (value) => make("option", { value })));
  ask(
    form,
    async (values) => {
      const { name, reason, kind, size } = values;
      const body = { revision, name, reason, kind, size: size || null, ...decision(values) };
      const { added } = await (await post("decide", body)).json();
      await refresh();
      announce(`${state.review?.record.at(-1)?.what}. Verdict: ${state.review?.verdict ?? "none"}.`);
      if (added) await select({ type: "defect", number: added }, false);
      else if (verb !== "Undo") await selectNextQuestion(queue, key);
    },
    state.review.signed,
  );
}

/** @param {"Confirm" | "Dismiss" | "Reclassify"} verb */
export async function decideDefect(verb) {
  await selecting;
  if (state.selected?.type !== "defect") return announce("Select a defect first.");
  const { number, kind } = state.selected;
  /** @type {Record<typeof verb, Parameters<typeof askDecision>[3]>} */
  const extras = { Confirm: { size: "optional" }, Dismiss: {}, Reclassify: { kind: kind ?? "pore" } };
  askDecision(
    `${verb} defect ${number}`,
    verb,
    () => ({ action: verb.toLowerCase(), defects: [number] }),
    extras[verb],
  );
}

export async function clearGap() {
  await selecting;
  if (state.selected?.type !== "gap") return announce("Select a gap first.");
  const gaps = [state.selected.number];
  askDecision(`Clear gap ${gaps}`, "Clear", () => ({ action: "clear", gaps }));
}

/** Add a defect in the middle of the ruler if there is one, and otherwise at the crosshair. */
export function addDefect() {
  const { from, to = state.cursor } = state.ruler ?? { from: state.cursor };
  const place = position(from.map((at, axis) => (at + to[axis]) / 2));
  const where = place.map((at, axis) => `${"xyz"[axis]} ${at.toFixed(grid.digits)}`).join(", ");
  askDecision(`Add a defect at ${where}`, "Add", () => ({ action: "add", place }), { kind: "pore", size: "needed" });
}

/** @param {import("./state.js").Entry} [entry] By default, the latest that still stands. */
export function undo(entry = state.review?.record.findLast(({ standing }) => standing)) {
  if (!entry) return announce("There is no decision to undo.");
  askDecision(`Undo “${entry.what}”`, "Undo", () => ({ action: "undo", undoes: entry.revision }));
}

/** Sign the revision that is on the screen now, and download its PDF. */
export function sign() {
  if (!state.review || earlier) return announce("Only the latest revision can be signed.");
  signReview(state.review, grid.name, refresh);
}

export function locateScan() {
  ask(find("#locating form", HTMLFormElement), async ({ path }) => {
    await post("locate", { path });
  });
}
