import { $, element, percent, say } from "./common.js";

const count = (number) => number.toLocaleString("en");

async function ask(path, body) {
  const sent = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, sent).catch(() => {
    throw new Error("The server does not answer. Start it again, and then try again here.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const settings = await ask("settings");
// What this tab keeps over a reload: its own batches, its goal, and choices not yet confirmed.
const key = `${settings.title}/${settings.file}`;
const tab = { marks: [], find: settings.find, chosen: {}, ...JSON.parse(sessionStorage.getItem(key)) };
let state, selected = 0, edits = [], isBusy = false;

const remember = () => sessionStorage.setItem(key, JSON.stringify(tab));
const labelOf = (tile) => tab.chosen[tile.id] ?? tile.suggested;
const colour = (name) => `hsl(${(215 + 137.5 * state.classes.indexOf(name)) % 360} 62% 36%)`;

async function work(job) {
  if (isBusy) return;
  document.body.ariaBusy = isBusy = true;
  try {
    say("");
    await job();
  } catch (error) {
    say(error.message);
  }
  remember();
  document.body.ariaBusy = isBusy = false;
}

async function show(next) {
  [state, selected, edits] = [next, 0, []];
  const kept = next.tiles.map((tile) => [tile.id, tile.label ?? tab.chosen[tile.id]]);
  tab.chosen = Object.fromEntries(kept.filter(([, label]) => label !== undefined));
  $("grid").replaceChildren(...next.tiles.map(figureOf));
  if (!next.tiles.length) $("grid").append(element("p", {}, `Every image has its answer in ${settings.file}.`));
  drawSide();
  drawTiles();
  // Nothing can be confirmed before it has been seen.
  await Promise.allSettled([...$("grid").querySelectorAll("img")].map((picture) => picture.decode()));
}

function figureOf(tile, index) {
  const picture = element("img", { src: `images/${tile.id}`, alt: tile.name, title: tile.name });
  const onclick = () => select(index);
  return element("figure", { role: "option", onclick }, element("div", {}, picture), element("figcaption", {}));
}

function drawTiles() {
  state.tiles.forEach((tile, index) => {
    const figure = $("grid").children[index], label = labelOf(tile), caption = figure.lastChild;
    const isChosen = tile.id in tab.chosen;
    figure.ariaSelected = index === selected;
    figure.className = label === null ? "open" : isChosen ? "chosen" : "suggested";
    figure.style.setProperty("--class", label ? colour(label) : "var(--quiet)");
    if (label === null) caption.textContent = tile.is_check ? "Random check" : "Label it";
    else caption.textContent = label === "" ? "Passed over" : isChosen ? label : `${label}?`;
  });
}

function drawSide() {
  const { classes, counts, left, score } = state, tallies = new Map(Object.entries(counts));
  const done = [...tallies.values()].reduce((sum, one) => sum + one, 0);
  $("progress").textContent = `${count(done)} confirmed, ${count(left)} to go. Saved in ${settings.file}.`;
  $("classes").replaceChildren(...classes.map((name, index) => {
    const parts = [element("kbd", {}, index < 9 ? index + 1 : ""), element("span", {}, name), count(tallies.get(name) ?? 0)];
    const button = element("button", { title: name, onclick: () => choose(name) }, ...parts);
    button.style.setProperty("--class", colour(name));
    return button;
  }));
  $("known").replaceChildren(...classes.map((name) => new Option(name, name)));
  $("goal").replaceChildren(new Option("what teaches most", ""), ...classes.map((name) => new Option(`more of ${name}`, name)));
  $("goal").value = classes.includes(tab.find) ? tab.find : "";
  $("accuracy").textContent = score ? percent(score.accuracy.value) : "";
  $("interval").textContent = score ? `95% interval ${percent(score.accuracy.low)} to ${percent(score.accuracy.high)}` : "Not measured yet.";
  $("basis").textContent = score
    ? `From ${count(score.images)} random checks, which are never learned from. Always naming the commonest class scores ${percent(score.commonest)}.`
    : "The random checks will tell.";
}

function select(index) {
  selected = Math.max(0, Math.min(index, state.tiles.length - 1));
  drawTiles();
  $("grid").children[selected].scrollIntoView({ block: "nearest" });
}

function choose(label) {
  const tile = state.tiles[selected];
  if (isBusy || !tile) return;
  edits.push([selected, tab.chosen[tile.id]]);
  tab.chosen[tile.id] = label;
  remember();
  say("");
  select(selected + 1);
}

const load = () => work(async () => show(await ask(`grid?${new URLSearchParams({ find: tab.find ?? "" })}`)));

const confirm = () => work(async () => {
  const open = state.tiles.findIndex((tile) => labelOf(tile) === null);
  if (open >= 0) {
    select(open);
    return say(state.classes.length ? "This image needs a label, or X to pass over it." : "Press / and type this image's class.");
  }
  if (!state.tiles.length) return;
  const labels = Object.fromEntries(state.tiles.map((tile) => [tile.id, labelOf(tile)]));
  const next = await ask("confirm", { labels, find: tab.find });
  tab.marks.push(next.mark);
  if (next.refused.length) say(`Answered elsewhere first, and left so: ${next.refused.join(", ")}.`);
  await show(next);
});

const undo = () => work(async () => {
  if (edits.length) {
    const [index, before] = edits.pop(), { id } = state.tiles[index];
    if (before === undefined) delete tab.chosen[id];
    else tab.chosen[id] = before;
    return select(index);
  }
  if (!tab.marks.length) return say("This tab has nothing to undo.");
  const next = await ask("undo", { mark: tab.marks.at(-1) });
  tab.marks.pop();
  say("That batch is no longer confirmed.");
  await show(next);
});

function blur(isBlurred) {
  document.body.classList.toggle("blurred", ($("blur").checked = isBlurred));
  localStorage.setItem("blur", isBlurred);
}

function lookClosely(isHeld) {
  const tile = state.tiles[selected];
  if (isHeld && tile && $("close-up").hidden) $("close-up").src = `images/${tile.id}?large=true`;
  if (($("close-up").hidden = !(isHeld && tile))) $("close-up").removeAttribute("src");
}

const columns = () => getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
const moves = {
  arrowleft: () => select(selected - 1),
  arrowright: () => select(selected + 1),
  arrowup: () => select(selected - columns()),
  arrowdown: () => select(selected + columns()),
};
const keys = {
  enter: confirm,
  u: undo,
  x: () => choose(""),
  b: () => blur(!$("blur").checked),
  "/": () => $("name").focus(),
  " ": () => lookClosely(true),
};

document.addEventListener("keydown", (event) => {
  const name = event.key.toLowerCase(), { target } = event;
  if (name === "escape") return target.blur();
  const hasOwnUse = target.matches("#name, select") || (target.matches("button, input") && ["enter", " "].includes(name));
  if (!state || hasOwnUse || event.ctrlKey || event.metaKey || event.altKey) return;
  const label = /^[1-9]$/.test(name) && state.classes[name - 1];
  const action = moves[name] ?? keys[name] ?? (label && (() => choose(label)));
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not confirm grid after grid.
  if (!event.repeat || name in moves) action();
});
document.addEventListener("keyup", (event) => event.key === " " && lookClosely(false));
window.addEventListener("blur", () => state && lookClosely(false));
// After a click, Enter must confirm, and not press the same button again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button, #blur")?.blur());

$("naming").onsubmit = async (event) => {
  event.preventDefault();
  let added;
  await work(async () => (added = await ask("classes", { name: $("name").value })));
  if (!added) return;
  [state.classes, $("name").value] = [added.classes, ""];
  $("name").blur();
  drawSide();
  choose(added.name);
};
$("goal").onchange = () => {
  tab.find = $("goal").value || null;
  $("goal").blur();
  if (edits.length) remember();
  else load();
};
$("blur").onchange = () => blur($("blur").checked);
[$("confirm").onclick, $("undo").onclick] = [confirm, undo];

document.title = `${settings.title}: tellapart label`;
$("title").textContent = settings.title;
blur(settings.blur || localStorage.getItem("blur") === "true");
load();
