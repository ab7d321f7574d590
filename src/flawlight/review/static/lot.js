/** The workbench for photographs: one image beside its crops and the most similar sound one. */

import { drawnSection } from "./blocks.js";
import { announce, byId, facts, fill, find, make, pill } from "./dom.js";
import { ask } from "./forms.js";
import { getJson, post } from "./server.js";
import { signReview } from "./signing.js";

/** @typedef {{ words: string, picture: string | null, crop: number[], outline: number[][] }} Spot */
/** @typedef {{ number: number, name: string, verdict: string, reason: string | null, shape: number[], spots: Spot[],
 *   photo: string | null, heat: string | null, sound: string | null, sound_name: string | null }} Card */
/** @type {{ title: string, verdict: string, revision: number, sections: import("./blocks.js").Section[],
 *   cards: Card[], queue: number[], names: Record<string, string | null>, signed: string[],
 *   last: { revision: number, what: string } | null }} */
let lot;
/** @type {Card | undefined} */
let shown;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Element[]} children */
function drawn(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @param {string} name @param {number[]} box @param {string} kind */
function image(name, [x, y, right, bottom], kind) {
  const size = { width: right - x, height: bottom - y, preserveAspectRatio: "none" };
  return drawn("image", { href: `pictures/${name}`, class: kind, x, y, ...size });
}

/** Return the picture of a `box` of an image, under its heat and its outlines.
 * @param {Card} card @param {string} name @param {number[]} box @param {string} caption */
function figure({ shape, heat, spots }, name, box, caption) {
  const view = { viewBox: `${box[0]} ${box[1]} ${box[2] - box[0]} ${box[3] - box[1]}`, role: "img" };
  const layers = [
    image(name, box, "photo"),
    ...(heat && name.endsWith("-0.jpg") ? [image(heat, [0, 0, shape[1], shape[0]], "heat")] : []),
    drawn("path", { d: spots.map(({ outline }) => `M${outline.join(" ")}Z`).join("") }),
  ];
  caption += ` (${box[2] - box[0]} pixels across)`;
  const picture = drawn("svg", { ...view, "aria-label": caption }, ...layers);
  return make("figure", {}, picture, make("figcaption", {}, caption));
}

/** @param {Card | undefined} card */
function show(card = shown) {
  shown = card;
  if (!card) return;
  const { name, photo, sound, spots, shape } = card;
  const crops = spots.map((one) => one.picture && figure(card, one.picture, one.crop, `A flaw ${one.words}`));
  const similar = `The most similar sound image: ${card.sound_name}`;
  fill(
    byId("photos"),
    photo ? figure(card, photo, [0, 0, shape[1], shape[0]], name) : make("p", {}, `No picture of ${name} was kept.`),
    sound &&
      make(
        "figure",
        {},
        make("img", { src: `pictures/${sound}`, className: "photo" }),
        make("figcaption", {}, similar),
      ),
    crops.some(Boolean) && make("div", {}, ...crops),
  );
  const question = card.verdict === "review" && make("h2", {}, "Is this part sound?");
  fill(byId("details"), question, make("p", {}, pill(card.verdict), " ", name), make("p", {}, card.reason));
  for (const task of byId("queue").querySelectorAll("button")) {
    task.ariaCurrent = `${task.value === `${card.number}`}`;
    if (task.ariaCurrent === "true") task.scrollIntoView({ block: "nearest" });
  }
}

async function refresh() {
  lot = await getJson("lot");
  lot.cards.sort((a, b) => Number(b.verdict === "review") - Number(a.verdict === "review"));
  document.title = `${lot.title} · Flawlight`;
  fill(find("h1", HTMLElement), lot.title);
  fill(byId("outcome"), pill(lot.verdict), make("small", {}, `Revision ${lot.revision}`));
  fill(byId("figures"), facts(lot.sections[0].blocks.find(({ kind }) => kind === "figures")?.items ?? []));
  fill(byId("undecided"), lot.queue.length ? `${lot.queue.length} to review` : "");
  fill(byId("verdict"), ...lot.sections.map(drawnSection));
  const tasks = lot.cards.map((card) => {
    const task = { className: `task ${card.verdict}`, value: `${card.number}`, onclick: () => show(card) };
    return make("button", task, make("b", {}, card.name), pill(card.verdict), make("small", {}, card.reason));
  });
  fill(byId("queue"), ...tasks);
  show(lot.queue.length ? lot.cards[0] : (lot.cards.find(({ number }) => number === shown?.number) ?? lot.cards[0]));
}

/** @param {string} title @param {object} decision */
function decide(title, decision) {
  const [form, { revision }] = [find("#decision form", HTMLFormElement), lot];
  fill(find("h2", HTMLElement, form), title);
  const record = async (/** @type {object} */ values) => {
    await post("decide", { revision, ...values, ...decision });
    await refresh();
    announce(`Recorded. Verdict: ${lot.verdict}.`);
  };
  ask(form, record, lot.signed);
}

/** @param {string} key @param {() => void} act */
const onKey = (key, act) => find(`[aria-keyshortcuts="${key}"]`, HTMLElement).addEventListener("click", act);
/** @param {number} by */
const step = (by) => show(lot.cards[lot.cards.findIndex(({ number }) => number === shown?.number) + by]);

onKey("ArrowUp", () => step(-1));
onKey("ArrowDown", () => step(1));
onKey("s", () => signReview(lot, lot.title.replace(/[\u2068\u2069]/g, ""), refresh));
onKey("z", () =>
  lot.last
    ? decide(`Undo “${lot.last.what}”`, { action: "undo", undoes: lot.last.revision })
    : announce("There is no decision to undo."),
);
for (const button of byId("question").querySelectorAll("button")) {
  const title = () => `${button.firstChild?.textContent}: ${shown?.name}`;
  button.onclick = () => decide(title(), { action: button.value, images: [shown?.number] });
}
const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    for (const one of tabs) {
      one.ariaSelected = `${one === tab}`;
      byId(one.getAttribute("aria-controls") ?? "").hidden = one !== tab;
    }
  });
}
addEventListener("keydown", (event) => {
  const key = event.key.length > 1 ? event.key : event.key.toLowerCase();
  const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}"]`);
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (button instanceof HTMLElement) {
    event.preventDefault();
    button.click();
  }
});
byId("toolbar").oninput = () => {
  const [width, level] = ["#width", "#level"].map((id) => find(id, HTMLInputElement).valueAsNumber);
  for (const channel of document.querySelectorAll("#tones [type]")) {
    channel.setAttribute("slope", `${1 / width}`);
    channel.setAttribute("intercept", `${0.5 - level / width}`);
  }
};
await refresh();
