/** Keep the page in step with the result's folder, which another tab or another program may change. */

import { byId, facts, fill, find, make, pill } from "./dom.js";
import { getArrays, getJson, oneAtATime, Refusal } from "./server.js";
import { change, grid, select, state, wanted } from "./state.js";

/** @typedef {{ revision: number | null, stage: string, share: number, problem: string, scan: typeof state.scan }} Status */

/** Fetch the latest revision, and show it everywhere. */
export const refresh = oneAtATime(async () => {
  /** @type {import("./state.js").Review} */
  const review = await getJson("review");
  const { marks } = await getArrays("marks");
  document.title = `${review.title} · Flawlight`;
  find("h1", HTMLElement).textContent = review.title;
  const signed =
    review.signed.length > 0 && make("span", { className: "tag" }, `signed by ${review.signed.join(", ")}`);
  fill(byId("outcome"), pill(review.verdict), signed);
  fill(byId("figures"), facts(review.figures));
  document.body.classList.toggle("compared", review.compared);
  change("review", { review, marks: marks.values });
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
export async function follow() {
  const [BUSY, IDLE] = [300, 1000]; // milliseconds between questions
  find("h1", HTMLElement).textContent = grid.name;
  for (;;) {
    // A hidden tab does not ask, so that the server can close the parts that nobody is looking at.
    while (document.hidden) await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
    let pause = IDLE;
    try {
      /** @type {Status} */
      const status = await getJson("status");
      showScan(status);
      if (status.revision && status.revision !== state.review?.revision) await refresh();
      if (status.stage) pause = BUSY;
      byId("failure").textContent = "";
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      byId("failure").textContent = error.message;
    }
    await new Promise((wake) => setTimeout(wake, pause));
  }
}
