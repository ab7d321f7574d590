/** The selected question, with what each answer would do to the verdict. */

import { askDecision } from "./deciding.js";
import { announce, byId, fill, make, pill } from "./dom.js";
import { getJson } from "./server.js";
import { asked, on, selecting, state } from "./state.js";

const OUTCOMES = { accept: "met", reject: "broken", review: "still in doubt" };

/** Open the dialog for the selected question. @param {number} [chosen] The answer that is ticked at first. */
export async function answer(chosen) {
  await selecting;
  const question = asked();
  if (!question?.answers.length) return announce(question?.remedy ?? "Select a question in the queue first.");
  const choices = question.answers.map(({ text }, at) => {
    const input = make("input", {
      type: "radio",
      name: "answer",
      value: `${at}`,
      required: true,
      checked: at === chosen,
    });
    return make("label", {}, input, text, byId("question").querySelectorAll("button small")[at]?.cloneNode(true));
  });
  askDecision(question.text, "Record", ({ answer }) => question.answers[Number(answer)].decision, { choices });
}

async function showQuestion() {
  const question = asked();
  if (!question) return fill(byId("question"));
  const effects = question.answers.map(() => make("small", {}, "…"));
  const buttons = question.answers.map(({ text }, at) =>
    make("button", { onclick: () => answer(at) }, text, effects[at]),
  );
  const remedy = question.remedy && make("small", {}, question.remedy);
  const heading = make("h2", {}, question.text, buttons.length > 0 && make("kbd", {}, "Q"));
  fill(byId("question"), heading, make("p", {}, question.doubt), remedy, ...buttons);
  /** @type {{ verdict: string, rule: keyof typeof OUTCOMES | null }[]} */
  const outcomes = await getJson("outcomes", { key: question.key });
  outcomes.forEach(({ verdict, rule }, at) => {
    const verb = verdict === state.review?.verdict ? "stays" : "becomes";
    fill(effects[at], `The rule is ${OUTCOMES[rule ?? "accept"]}. The verdict ${verb} `, pill(verdict));
  });
}

on(["selection"], showQuestion);
