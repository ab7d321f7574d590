/** The form in which a job is set up or changed. */

import { byId, fill, find, make } from "./dom.js";
import { getJson, post, Refusal, uploaded } from "./server.js";
import { sendFiles } from "./uploads.js";

/** The limits that the form has a field for, each with an example. */
const LIMITS = {
  part: "Bracket 114, issue C",
  max_diameter: "0.4 mm",
  max_porosity: "0.5 %",
  max_deviation: "0.2 mm",
  max_count: "10",
  ignore_below: "0.15 mm",
};
const KINDS = ["crack", "lack of fusion", "inclusion", "trapped powder", "leak", "blockage"];

const form = find("#setup form", HTMLFormElement);
const dialog = find("#setup", HTMLDialogElement);
const problem = find(".problem", HTMLElement, form);
/** @param {string} name */
const field = (name) => find(`input[name="${name}"]`, HTMLInputElement, form);
/** @param {string} name */
const list = (name) => find(`select[name="${name}"]`, HTMLSelectElement, form);

/** Show the fields of some rules, which edit them in place.
 * @param {Record<string, any>} rules @param {Record<string, string>} labels */
function showRules(rules, labels) {
  const fields = Object.entries(LIMITS).map(([key, placeholder]) => {
    const input = make("input", { value: rules[key] ?? "", placeholder: `such as ${placeholder}` });
    input.oninput = () => (rules[key] = input.value.trim() || undefined);
    return make("label", {}, make("span", {}, labels[key]), input);
  });
  const kinds = [...new Set([...KINDS, ...(rules.forbidden ?? [])])];
  const boxes = kinds.map((value) =>
    make("input", { type: "checkbox", value, checked: rules.forbidden?.includes(value) }),
  );
  for (const box of boxes) box.onchange = () => (rules.forbidden = kinds.filter((_, at) => boxes[at].checked));
  fill(byId("job-limits"), ...fields);
  fill(byId("kinds"), "Forbidden:", ...boxes.map((box) => make("label", {}, box, box.value)));
  const further = Object.keys(rules).filter((key) => !(key in LIMITS) && key !== "forbidden");
  byId("further").textContent = further.length
    ? `These are kept too: ${further.map((key) => labels[key]).join(", ")}.`
    : "";
}

/** Run some work with the buttons off, and show a refusal in the form. @param {() => Promise<void>} work */
async function attempt(work) {
  if (form.ariaBusy) return;
  [problem.textContent, form.ariaBusy] = ["", "true"];
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    problem.textContent = error.message;
    problem.scrollIntoView();
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {import("./station.js").Job} [job] The one to change. By default a new one is set up. */
export async function setUp(job) {
  /** @type {{ scans: string[], drawings: string[], folders: string[], labels: Record<string, string> }} */
  const { scans, drawings, folders, labels } = await getJson("choices");
  /** @param {string[]} paths */
  const options = (paths) => paths.map((value) => make("option", { value }, value));
  const inbox = job && job.inbox !== "inbox" ? [job.inbox] : [];
  form.reset();
  fill(list("references"), ...options(scans));
  fill(list("drawing"), make("option", { value: "" }, "None"), ...options(drawings));
  const own = make("option", { value: "" }, "The folder “inbox” in the job's folder");
  fill(list("inbox"), own, ...options([...new Set([...inbox, ...folders])]));
  list("inbox").value = inbox[0] ?? "";
  find("h2", HTMLElement, form).textContent = job ? `Change “${job.name}”, for the scans from now on` : "New job";
  Object.assign(field("name"), { value: job?.name ?? "", readOnly: Boolean(job) });
  field("voxel_size").value = job?.voxel_size ?? "";
  field("pattern").value = job?.pattern ?? "";
  field("settle").valueAsNumber = job?.settle ?? 5;
  byId("inputs").hidden = Boolean(job?.has_model);
  problem.textContent = "";
  let rules = structuredClone(job?.rules ?? {});
  showRules(rules, labels);
  /** The name of a rules file that was chosen and refused. */
  let refused = "";
  field("rules-file").onchange = () =>
    attempt(async () => {
      const [file] = field("rules-file").files ?? [];
      refused = file?.name ?? "";
      if (!file) return;
      rules = await (await post("read-rules", await uploaded(file))).json();
      refused = "";
      showRules(rules, labels);
    });
  /** What has been sent already, so that a refusal does not have it sent again. @type {Record<string, string>} */
  let sent = {};
  byId("inputs").onchange = () => (sent = {});
  /** @param {string[]} names */
  const sendAll = (...names) =>
    sendFiles(
      names.flatMap((name) => [...(field(name).files ?? [])]),
      (text) => (byId("sending").textContent = text),
    );
  find(".cancel", HTMLElement, form).onclick = () => dialog.close();
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(async () => {
      if (refused) throw new Refusal(`${refused} was refused. Choose another file, or cancel.`);
      sent.drawing_upload ??= await sendAll("drawing-file");
      sent.references_upload ??= await sendAll("reference-files", "reference-folder");
      const typed = Object.fromEntries(
        ["name", "voxel_size", "pattern", "settle"].map((name) => [name, field(name).value]),
      );
      const chosen = { drawing: list("drawing").value, inbox: list("inbox").value };
      const references = Array.from(list("references").selectedOptions, ({ value }) => value);
      await post("save", { ...typed, ...chosen, ...sent, references, rules, is_new: !job });
      dialog.close();
    });
  };
  dialog.showModal();
}
