/** The dialog that changes a limit or applies another rules file. */

import { announce, byId, fill, find, make, pill } from "./dom.js";
import { refresh } from "./following.js";
import { ask, attempt, field } from "./forms.js";
import { selectNextTask } from "./lists.js";
import { post, Refusal, uploaded } from "./server.js";
import { state } from "./state.js";

/** @typedef {Record<string, any>} Limits */

/** Return the fields that edit a zone's limits in place. Those that are not set are folded away.
 * @param {string} title @param {Limits} limits */
function fieldset(title, limits) {
  const keys = state.review?.limits ?? [];
  /** @param {string} key */
  const row = (key) => {
    const input = make("input", { value: [limits[key] ?? []].flat().join(", "), autocomplete: "off" });
    input.oninput = () => {
      const text = input.value.trim();
      if (text) limits[key] = key === "forbidden" ? text.split(",").filter((kind) => kind.trim()) : text;
      else delete limits[key];
      fill(byId("trial"));
    };
    return make("label", {}, make("code", {}, key), input);
  };
  const [set, unset] = [true, false].map((isSet) => keys.filter((key) => key in limits === isSet).map(row));
  const others = make("details", { open: !set.length }, make("summary", {}, "Other limits"), ...unset);
  return make("fieldset", {}, make("legend", {}, title), ...set, others);
}

export function editRules() {
  if (!state.review) return;
  const form = find("#rules form", HTMLFormElement);
  const { revision } = state.review;
  /** @type {Limits} */
  let rules;
  /** @param {Limits} given */
  function show(given) {
    rules = structuredClone(given);
    const zones = Object.entries(rules.zones ?? {}).map(([name, zone]) => fieldset(`Zone ${name}`, zone));
    fill(byId("limits"), fieldset("The whole part", rules), ...zones);
    fill(byId("trial"));
  }
  /** The name of a chosen file that has not been taken. Until it has, the limits shown are not that file's. */
  let refused = "";
  function checkFile() {
    if (refused) throw new Refusal(`${refused} was refused, so nothing is applied. Choose another file, or cancel.`);
  }
  async function tryOut() {
    checkFile();
    const { verdict, reasons } = await (await post("try-rules", { rules })).json();
    fill(byId("trial"), "These rules would give ", pill(verdict), make("small", {}, reasons[0] ?? ""));
  }
  const chooser = Object.assign(field(form, "file"), { value: "" });
  chooser.onchange = () =>
    attempt(form, async () => {
      const [file] = chooser.files ?? [];
      refused = file?.name ?? "";
      if (!file) return;
      fill(byId("trial"));
      show(await (await post("read-rules", await uploaded(file))).json());
      refused = "";
      await tryOut();
    });
  byId("try").onclick = () => attempt(form, tryOut);
  show(state.review.rules);
  ask(form, async ({ name, reason }) => {
    checkFile();
    await post("apply-rules", { rules, name, reason, revision });
    await refresh();
    announce(`The rules are changed. Verdict: ${state.review?.verdict}.`);
    await selectNextTask();
  });
  find("#limits input", HTMLInputElement).focus();
  find("#limits input", HTMLInputElement).select();
}
