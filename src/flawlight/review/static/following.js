/** Keep the page in step with the result's folder, which another tab or another program may change. */

import { byId, facts, fill, find, make, pill } from "./dom.js";
import { earlier, getArrays, getJson, keepAsking, oneAtATime } from "./server.js";
import { change, grid, select, state, wanted } from "./state.js";

/** @typedef {{ revision: number | null, stage: string, share: number, problem: string, scan: typeof state.scan }} Status */

/** Fetch the revision, and show it everywhere. */
export const refresh = oneAtATime(async () => {
  /** @type {import("./state.js").Review} */
  const review = await getJson("review");
  const marks = await getArrays("marks");
  document.title = `${review.title} · Flawlight`;
  find("h1", HTMLElement).textContent = review.title;
  const signed =
    review.signed.length > 0 && make("span", { className: "tag" }, `signed by ${review.signed.join(", ")}`);
  fill(byId("outcome"), pill(review.verdict), signed);
  fill(byId("figures"), facts(review.sections[0].blocks.find(({ kind }) => kind === "figures")?.items ?? []));
  document.body.classList.toggle("compared", Boolean(review.viewer.bar));
  byId("earlier").hidden = !earlier;
  find("#earlier span", HTMLElement).textContent = `This is revision ${review.revision}, which cannot be changed.`;
  change("review", { review, marks });
  if (wanted) await select(wanted, false);
});

/** @param {Status} status */
function showScan({ stage, share, problem, scan }) {
  byId("progress").hidden = !stage;
  find("#progress span", HTMLElement).textContent = stage;
  find("#progress progress", HTMLProgressElement).value = share;
  byId("lost").hidden = !problem;
  find("#lost span", HTMLElement).textContent = problem;
  if (JSON.stringify(scan) !== JSON.stringify(state.scan)) change("view", { scan });
}

/** Ask the server what has changed, for as long as the page is open. */
export function follow() {
  find("h1", HTMLElement).textContent = grid.name;
  keepAsking(byId("failure"), async () => {
    /** @type {Status} */
    const status = await getJson("status");
    showScan(status);
    state.latest = status.revision ?? 0;
    if (status.revision && (Number(earlier) || status.revision) !== state.review?.revision) await refresh();
    return status.stage;
  });
}
