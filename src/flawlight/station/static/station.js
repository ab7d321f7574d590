/** The station's front page: each job, what it is doing, and its parts. */

import { announce, byId, fill, find, make, pill } from "./dom.js";
import { getJson, keepAsking, post } from "./server.js";
import { setUp } from "./setup.js";
import { sendFiles } from "./uploads.js";

/** @typedef {{ scan: string, folder: string | null, serial: string | null, time: string | null,
 *   verdict: string | null, reason: string, signed: string[] }} Part */
/** @typedef {{ name: string, state: string, stage: string, share: number, problem: string, inbox: string,
 *   inbox_path: string, voxel_size: string, pattern: string, settle: number, has_model: boolean,
 *   rules: Record<string, any>, commands: string[], parts?: Part[], counts?: [string | null, number][],
 *   flags?: string[] }} Job */

/** @type {Record<string, string>} */
const STATES = {
  starting: "Starting.",
  fitting: "Learning from the reference scans.",
  watching: "Watching the inbox.",
  paused: "Paused.",
  stopped: "Stopped.",
};

/** Each job's section, and what it was drawn from. Progress alone does not have it drawn again, so that no
 * click is lost. @type {Map<string, { section: HTMLElement, from: string }>} */
const drawn = new Map();

/** @param {Job} job */
const address = (job) => `jobs/${encodeURIComponent(job.name)}/`;

/** @param {Job} job @param {Part} part */
function row(job, { scan, folder, serial, time, verdict, reason, signed }) {
  const name = folder ? make("a", { href: `${address(job)}named/${encodeURIComponent(folder)}` }, scan) : scan;
  const tag = signed.length > 0 && make("span", { className: "tag" }, `signed by ${signed.join(", ")}`);
  const when = time && new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  const cells = [[name], [serial], [pill(verdict), tag], [when]].map((content) => make("td", {}, ...content));
  return make("tr", {}, ...cells, make("td", { className: "why" }, reason));
}

/** Return a button that sends files, or a folder, into a job's inbox. @param {Job} job @param {boolean} isFolder */
function adder(job, isFolder) {
  const input = make("input", { type: "file", multiple: true, webkitdirectory: isFolder, hidden: true });
  input.onchange = async () => {
    const upload = await sendFiles([...(input.files ?? [])], (text) => text && announce(text));
    input.value = "";
    if (upload) await post("drop", { name: job.name, upload });
    announce("That is in the inbox.");
  };
  return [make("button", { onclick: () => input.click() }, isFolder ? "Add a folder…" : "Add scans…"), input];
}

/** @param {Job} job */
function sectionOf(job) {
  const { name, parts = [], counts = [], flags = [] } = job;
  const isRunning = !["paused", "stopped"].includes(job.state);
  const headings = ["Scan", "Serial number", "Verdict", "Inspected", "Cause"].map((title) => make("th", {}, title));
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  return make(
    "section",
    { className: "job", ariaLabel: name },
    make(
      "div",
      {},
      make("h2", {}, name),
      make("output", {}),
      make("progress", {}),
      ...adder(job, false),
      ...adder(job, true),
      make("button", { onclick: () => setUp(job) }, "Change…"),
      make("button", { onclick: () => post(isRunning ? "pause" : "start", { name }) }, isRunning ? "Pause" : "Start"),
    ),
    job.problem && make("p", { className: "problem", role: "alert" }, job.problem),
    ...flags.map((text) => make("p", { className: "flag" }, text)),
    make("small", {}, "Have the scanner write to ", make("code", {}, job.inbox_path)),
    total > 0 &&
      make(
        "div",
        {},
        ...counts.map(([verdict, count]) =>
          make("span", { className: "tally" }, make("b", {}, `${count}`), pill(verdict)),
        ),
        make("a", { href: address(job) }, `All ${total} side by side, with the control charts`),
      ),
    total > 0 &&
      make(
        "table",
        {},
        make("thead", {}, make("tr", {}, ...headings)),
        make("tbody", {}, ...parts.map((one) => row(job, one))),
      ),
    make("details", {}, make("summary", {}, "The same by commands"), make("pre", {}, job.commands.join("\n"))),
  );
}

const main = find("main", HTMLElement);
const notes = make("div", {});
byId("new").onclick = () => setUp();
keepAsking(byId("failure"), async () => {
  /** @type {{ folder: string, jobs: Job[], problems: string[] }} */
  const { folder, jobs, problems } = await getJson("state");
  const sections = jobs.map(({ stage, share, ...job }) => {
    const from = JSON.stringify(job);
    const old = drawn.get(job.name);
    const section = old?.from === from ? old.section : sectionOf({ ...job, stage, share });
    drawn.set(job.name, { section, from });
    if (old?.section !== section) old?.section.replaceWith(section);
    // Between two stages there is work that tells of no progress, so the bar then only shows that it goes on.
    const doing = stage && share < 1 ? `${stage}…` : "";
    find("output", HTMLElement, section).textContent = `${STATES[job.state]} ${doing}`;
    const bar = Object.assign(find("progress", HTMLProgressElement, section), { value: share || 0, hidden: !stage });
    if (!(share % 1)) bar.removeAttribute("value");
    return section;
  });
  const welcome =
    "There is no job yet. A job is one kind of part on one scanner. Choose New job, and give its drawing, a few scans of sound parts, and its limits.";
  const sentences = jobs.length || problems.length ? problems : [welcome];
  fill(notes, ...sentences.map((text) => make("p", { className: problems.length ? "problem" : "note" }, text)));
  if (main.children.length !== sections.length + 1 || sections.some((one) => !one.isConnected))
    fill(main, ...sections, notes);
  byId("folder").textContent = folder;
});
