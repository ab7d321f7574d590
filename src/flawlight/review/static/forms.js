/** What every dialog does: it opens with the inspector's name, and stays open until the server agrees. */

import { find } from "./dom.js";
import { Refusal } from "./server.js";

const LAPSE = "This change ends a signature, and any PDF that was signed no longer holds.";

/** @param {HTMLFormElement} form @param {string} name */
export const field = (form, name) => find(`[name="${name}"]`, HTMLInputElement, form);

/** Run a dialog's work with its buttons off, and show a refusal in it.
 * @param {HTMLFormElement} form @param {() => Promise<void>} work */
export async function attempt(form, work) {
  if (form.ariaBusy) return;
  const problem = find(".problem", HTMLElement, form);
  [problem.textContent, form.ariaBusy] = ["", "true"];
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
}

/**
 * Open a form's dialog, with the keyboard in its first field that has to be filled in.
 * @param {HTMLFormElement} form
 * @param {(values: Record<string, string>, button: string) => Promise<void>} submit
 * @param {string[]} signed Those whose signatures a change would end.
 */
export function ask(form, submit, signed = []) {
  const dialog = /** @type {HTMLDialogElement} */ (form.parentElement);
  const name = form.querySelector("[name=name]");
  if (name instanceof HTMLInputElement) name.value ||= localStorage.name ?? "";
  find(".problem", HTMLElement, form).textContent = "";
  const [lapse, signers] = [form.querySelector(".lapse"), signed.join(" and ")];
  if (lapse) lapse.textContent = signers ? `${signers} signed this result. ${LAPSE}` : "";
  find(".cancel", HTMLElement, form).onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries(Array.from(new FormData(form), ([key, value]) => [key, `${value}`.trim()]));
    attempt(form, async () => {
      await submit(values, event.submitter?.getAttribute("value") ?? "");
      if (values.name) localStorage.name = values.name;
      dialog.close();
    });
  };
  dialog.showModal();
  const first =
    form.querySelector("[name=answer]:invalid, [name=name]:invalid") ??
    form.querySelector("[name=kind]:enabled, :required:enabled:not([name=name], [name=answer])");
  if (first instanceof HTMLElement) first.focus();
  if (first instanceof HTMLInputElement) first.select();
}
