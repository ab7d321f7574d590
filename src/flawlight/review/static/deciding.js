/** The dialogs in which the inspector decides, signs, and says where the scan is. */

import { announce, byId, fill, find, make, pill } from "./dom.js";
import { refresh } from "./following.js";
import { ask, field } from "./forms.js";
import { selectNextTask } from "./lists.js";
import { post, uploaded } from "./server.js";
import { grid, measured, position, select, selecting, state } from "./state.js";

/** The last reason for each action, since the next one is often the same. @type {Record<string, string>} */
const reasons = {};

/**
 * @param {string} action @param {string} title
 * @param {object} subject What the decision is about, as the server takes it.
 * @param {{ kind?: string, size?: "needed" | "optional" }} [extras] The further fields, if any.
 */
function askDecision(action, title, subject, { kind, size } = {}) {
  const form = find("#decision form", HTMLFormElement);
  const kinds = find("select", HTMLSelectElement, form);
  find("h2", HTMLElement, form).textContent = title;
  find("[type=submit]", HTMLElement, form).textContent = title.split(" ")[0];
  fill(kinds, ...(state.review?.kinds ?? []).map(([name]) => make("option", { selected: name === kind }, name)));
  kinds.disabled = !kind;
  const length = action === "add" && measured() ? measured().toFixed(grid.digits + 1) : "";
  Object.assign(field(form, "size"), { disabled: !size, required: size === "needed", value: length });
  byId("size-label").textContent = `Diameter in ${grid.unit}${size === "needed" ? "" : ", if you measured it"}`;
  field(form, "reason").value = reasons[action] ?? "";
  const given = new Set(state.review?.record.map(({ reason }) => reason));
  fill(byId("reasons"), ...Array.from(given, (value) => make("option", { value })));
  const revision = state.review?.revision ?? 0;
  ask(form, async (values) => {
    const body = { action, revision, ...subject, ...values, size: values.size || null };
    const { added } = await (await post("decide", body)).json();
    reasons[action] = values.reason;
    await refresh();
    announce(`${state.review?.record.at(-1)?.what}. Verdict: ${state.review?.verdict ?? "none"}.`);
    if (added) await select({ type: "defect", number: added }, false);
    else if (action !== "undo") await selectNextTask();
  });
}

/** @param {"Confirm" | "Dismiss" | "Reclassify"} verb */
export async function decideDefect(verb) {
  await selecting;
  if (state.selected?.type !== "defect") return announce("Select a defect first.");
  const { number, kind } = state.selected;
  /** @type {Record<typeof verb, Parameters<typeof askDecision>[3]>} */
  const extras = { Confirm: { size: "optional" }, Dismiss: {}, Reclassify: { kind: kind ?? "pore" } };
  askDecision(verb.toLowerCase(), `${verb} defect ${number}`, { defects: [number] }, extras[verb]);
}

export async function clearGap() {
  await selecting;
  if (state.selected?.type !== "gap") return announce("Select a gap first.");
  askDecision("clear", `Clear gap ${state.selected.number}`, { gaps: [state.selected.number] });
}

/** Add a defect in the middle of the ruler if there is one, and otherwise at the crosshair. */
export function addDefect() {
  const { from, to = state.cursor } = state.ruler ?? { from: state.cursor };
  const place = position(from.map((at, axis) => (at + to[axis]) / 2));
  const where = place.map((at, axis) => `${"xyz"[axis]} ${at.toFixed(grid.digits)}`).join(", ");
  askDecision("add", `Add a defect at ${where}`, { place }, { kind: "pore", size: "needed" });
}

/** @param {import("./state.js").Entry} [entry] By default, the latest that still stands. */
export function undo(entry = state.review?.record.findLast(({ standing }) => standing)) {
  if (!entry) return announce("There is no decision to undo.");
  askDecision("undo", `Undo “${entry.what}”`, { undoes: entry.revision });
}

/** Sign the revision that is on the screen now, and download its PDF. */
export function sign() {
  if (!state.review) return;
  const { revision, verdict, undecided } = state.review;
  const form = find("#signing form", HTMLFormElement);
  const open = undecided ? `, with ${undecided.toLocaleString("en")} in the queue still undecided.` : ".";
  fill(byId("signing-what"), "You are signing ", pill(verdict), ` at revision ${revision}${open}`);
  ask(form, async (values, button) => {
    const [logo, certificate] = await Promise.all(
      ["logo", "certificate"].map((name) => field(form, name).files?.[0]).map((file) => (file ? uploaded(file) : null)),
    );
    const password = field(form, "password");
    const body = { ...values, logo, certificate, password: password.value, revision, sign: button === "sign" };
    const response = await post("pdf", body);
    password.value = "";
    const href = URL.createObjectURL(await response.blob());
    await refresh();
    const name = [grid.name, values.serial, `revision ${state.review?.revision}.pdf`].filter(Boolean).join(" ");
    make("a", { href, download: name }).click();
    announce(body.sign ? "Signed. The result's folder keeps a copy of the PDF." : "The PDF is ready.");
  });
}

export function locateScan() {
  ask(find("#locating form", HTMLFormElement), async ({ path }) => {
    await post("locate", { path });
  });
}
