/** The dialog that signs a result, and downloads its PDF. */

import { announce, byId, fill, find, make, pill } from "./dom.js";
import { ask, field } from "./forms.js";
import { post, uploaded } from "./server.js";

/**
 * @param {{ revision: number, verdict: string | null, queue: unknown[], names: Record<string, string | null> }} review
 * @param {string} title The start of the file's name. @param {() => Promise<unknown>} refresh
 */
export function signReview({ revision, verdict, queue, names }, title, refresh) {
  const form = find("#signing form", HTMLFormElement);
  for (const [name, text] of Object.entries(names)) field(form, name).defaultValue = text ?? ""; // typed text stays
  const open = queue.length ? `, with ${queue.length} in the queue still unanswered.` : ".";
  fill(byId("signing-what"), "You are signing ", pill(verdict), ` at revision ${revision}${open}`);
  /** What was typed when the server warned of letters that have no font. */
  let warned = "";
  ask(form, async (values, button) => {
    const [logo, certificate] = await Promise.all(
      ["logo", "certificate"].map((name) => field(form, name).files?.[0]).map((file) => (file ? uploaded(file) : null)),
    );
    const password = field(form, "password");
    const body = { ...values, logo, certificate, password: password.value, revision, sign: button === "sign" };
    const response = await post("pdf", { ...body, accepts_codes: warned === JSON.stringify(values) }).catch((error) => {
      if (error.message.startsWith("No font")) warned = JSON.stringify(values);
      throw error;
    });
    password.value = "";
    const href = URL.createObjectURL(await response.blob());
    await refresh();
    const serial = !title.includes(values.serial) && values.serial;
    const name = [title, serial, `revision ${revision + Number(body.sign)}.pdf`].filter(Boolean).join(" ");
    make("a", { href, download: name }).click();
    announce(body.sign ? "Signed. The result's folder keeps a copy of the PDF." : "The PDF is ready.");
  });
}
