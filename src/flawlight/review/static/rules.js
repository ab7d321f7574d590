/** The dialog that changes a limit, adds a feature or applies another rules file. */

import { announce, byId, fill, find, make, pill } from "./dom.js";
import { refresh } from "./following.js";
import { ask, attempt, field } from "./forms.js";
import { selectNextQuestion } from "./lists.js";
import { earlier, post, Refusal, uploaded } from "./server.js";
import { position, state } from "./state.js";

/** @typedef {Record<string, any>} Limits */
/** @typedef {{ kind: string, description: string, at: string[], limits: string[] }} Face */

const OF_FEATURES = ["diameter", "distance", "flatness", "roundness", "position"];
/** The keys that hold several values, and what is typed between those. @type {Record<string, string>} */
const JOINS = { forbidden: ", ", datums: ", ", diameter: " to ", distance: " to " };
/** @type {Record<string, string>} */
const HINTS = { diameter: "4.9 mm to 5.1 mm", distance: "9.9 mm to 10.1 mm", to: "another feature's name" };

/** Return the field that edits one key in place. @param {Limits} limits @param {string} key */
function row(limits, key) {
  const join = JOINS[key];
  const value = [limits[key] ?? []].flat().join(join);
  const input = make("input", { value, autocomplete: "off", placeholder: HINTS[key] ?? "" });
  input.oninput = () => {
    const text = input.value.trim();
    const pieces = text.split(join?.trim()).map((one) => one.trim());
    if (text) limits[key] = join ? pieces.filter(Boolean) : text;
    else delete limits[key];
    fill(byId("trial"));
  };
  return make("label", {}, make("span", {}, state.review?.labels[key]), input);
}

/** Return the fields for some limits. Those that are not set are folded away.
 * @param {string} title @param {Limits} limits @param {string[]} keys */
function fieldset(title, limits, keys) {
  const [set, unset] = [true, false].map((isSet) =>
    keys.filter((key) => key in limits === isSet).map((key) => row(limits, key)),
  );
  const others = make("details", { open: !set.length }, make("summary", {}, "Other limits"), ...unset);
  return make("fieldset", {}, make("legend", {}, title), ...set, others);
}

/** Return the fields of a feature, which can be taken out of the rules.
 * @param {Limits} features @param {string} name @param {Face} [face] */
function featureFields(features, name, face) {
  const keys = (face?.limits ?? OF_FEATURES).flatMap((key) => (key === "distance" ? [key, "to"] : key));
  const fields = fieldset(face ? `New feature: ${face.description}` : `Feature ${name}`, features[name], keys);
  if (face) {
    const input = make("input", { value: name, autocomplete: "off", required: true });
    input.oninput = () => {
      const typed = input.value.trim();
      const isTaken = typed !== name && Object.hasOwn(features, typed);
      input.setCustomValidity(isTaken ? "Another feature has this name." : "");
      if (isTaken || !typed) return;
      const feature = features[name];
      delete features[name];
      features[typed] = feature;
      name = typed;
    };
    fields.firstElementChild?.after(make("label", {}, make("span", {}, "name"), input));
  }
  const onclick = () => {
    delete features[name];
    fields.remove();
    fill(byId("trial"));
  };
  fields.append(make("button", { type: "button", onclick }, "Remove"));
  return fields;
}

/** Open the rules with the face at the crosshair as a new feature. */
export async function addFeature() {
  editRules(await (await post("face", { place: position(state.cursor) })).json());
}

/** @param {Face} [clicked] */
export function editRules(clicked) {
  if (!state.review) return;
  const form = find("#rules form", HTMLFormElement);
  const [keys, revision] = [state.review.limits, earlier ? state.latest : state.review.revision];
  /** @type {Limits} */
  let rules;
  /** @param {Limits} given @param {Face} [face] */
  function show(given, face) {
    rules = { features: {}, ...structuredClone(given) };
    const zones = Object.entries(rules.zones ?? {})
      .filter(([, zone]) => !zone.ignore)
      .map(([name, zone]) => fieldset(`Zone ${name}`, zone, keys));
    const features = Object.keys(rules.features).map((name) => featureFields(rules.features, name));
    let number = 1;
    while (face && `${face.kind} ${number}` in rules.features) number++;
    if (face) rules.features[`${face.kind} ${number}`] = { at: face.at };
    const added = face && featureFields(rules.features, `${face.kind} ${number}`, face);
    const whole = fieldset("The whole part", rules, [...keys, "hardness", "stress_ratio", "datums"]);
    fill(byId("limits"), added, whole, ...zones, ...features);
    fill(byId("trial"));
  }
  /** The name of a chosen file that has not been taken. Until it has, the limits shown are not that file's. */
  let refused = "";
  function checkFile() {
    if (refused) throw new Refusal(`${refused} was refused, so nothing is applied. Choose another file, or cancel.`);
  }
  async function tryOut() {
    checkFile();
    const { verdict, reasons } = await (await post("try-rules", { rules, earlier })).json();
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
  byId("limits").onkeydown = (event) => {
    const isEnter = event.key === "Enter" && event.target instanceof HTMLInputElement;
    if (isEnter) attempt(form, tryOut);
    return !isEnter;
  };
  field(form, "reason").value = "";
  show(state.review.rules, clicked);
  ask(
    form,
    async ({ name, reason }) => {
      checkFile();
      await post("apply-rules", { rules, name, reason, revision, earlier });
      if (earlier) return location.assign("./");
      await refresh();
      announce(`The rules are changed. Verdict: ${state.review?.verdict}.`);
      await selectNextQuestion([]);
    },
    state.review?.signed,
  );
  if (earlier) attempt(form, tryOut);
  find("#limits input", HTMLInputElement).focus();
  find("#limits input", HTMLInputElement).select();
}
