"use strict";
// Each class has counts of its own images and of the others at even steps of log-odds.
const classes = JSON.parse(document.getElementById("explorer-data").textContent);
const find = (selector) => document.querySelector(`#explorer ${selector}`);
const plot = find("#scores");
const WIDTH = 400, MIDDLE = 109, REACH = 88, STEPS_IN_A_BAR = 6;
let shown, place;

const sum = (counts) => counts.reduce((total, count) => total + count, 0);
const percent = (part, whole) => (whole ? `${(100 * part / whole).toFixed(1)}%` : "undefined");

function outcomes(at) {
  const fn = sum(shown.own.slice(0, at)), tn = sum(shown.others.slice(0, at));
  return { tp: sum(shown.own) - fn, fp: sum(shown.others) - tn, fn, tn };
}

function bars(counts, direction) {
  const heights = [];
  for (let at = 0; at < counts.length; at += STEPS_IN_A_BAR) {
    heights.push(sum(counts.slice(at, at + STEPS_IN_A_BAR)));
  }
  const width = WIDTH / heights.length, scale = direction * REACH / Math.max(...heights);
  // A lone image must stay visible beside thousands.
  const top = (count) => MIDDLE + (count && direction * Math.max(1.5, Math.abs(count * scale)));
  return `M0,${MIDDLE}${heights.map((count) => `V${top(count)}h${width}`).join("")}V${MIDDLE}Z`;
}

function points({ tp, fp, fn, tn }) {
  const recall = tp / (tp + fn), precision = tp + fp ? tp / (tp + fp) : 1;
  return { roc: [200 * fp / (fp + tn), 200 - 200 * recall], pr: [200 * recall, 200 - 200 * precision] };
}

function move(to) {
  place = Math.min(shown.own.length, Math.max(0, Math.round(to)));
  const x = WIDTH * place / shown.own.length, counts = outcomes(place), { tp, fp, fn, tn } = counts;
  const probability = 1 / (1 + Math.exp(-shown.low - place * shown.step));
  const digits = Math.min(15, 3 + Math.ceil(-Math.log10(Math.min(probability, 1 - probability))));
  const threshold = probability.toFixed(digits);
  find("#flagged rect").setAttribute("x", x);
  find(".handle").setAttribute("transform", `translate(${x})`);
  plot.setAttribute("aria-valuenow", threshold);
  const names = { tp: "hits", fp: "false alarms", fn: "misses", tn: "correct rejections" };
  for (const [id, name] of Object.entries(names)) find(`#${id}`).textContent = `${name}: ${counts[id]}`;
  for (const [id, [cx, cy]] of Object.entries(points(counts))) {
    find(`#${id} .now`).setAttribute("cx", cx);
    find(`#${id} .now`).setAttribute("cy", cy);
  }
  find("output").textContent = `Above ${threshold}: recall ${percent(tp, tp + fn)}, false alarms `
    + `${percent(fp, fp + tn)}, precision ${percent(tp, tp + fp)}. The AUC is ${percent(shown.auc, 1)}.`;
  find("code").textContent = `tellapart decide RUN --threshold ${threshold}`;
}

function show(index) {
  shown = classes[index];
  find(".positive").textContent = shown.name;
  for (const [side, direction] of [["own", -1], ["others", 1]]) {
    for (const path of plot.querySelectorAll(`.${side}`)) path.setAttribute("d", bars(shown[side], direction));
  }
  const curve = [...shown.own.keys(), shown.own.length].map((at) => points(outcomes(at)));
  for (const id of ["roc", "pr"]) {
    find(`#${id} polyline`).setAttribute("points", curve.map((point) => point[id]).join(" "));
  }
  let last = -20;
  find(".ticks").replaceChildren();
  for (const share of [0.0001, 0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999]) {
    const x = WIDTH * (Math.log(share / (1 - share)) - shown.low) / (shown.step * shown.own.length);
    if (x < last + 36 || x > WIDTH - 16) continue;
    const tick = find(".ticks").appendChild(document.createElementNS(plot.namespaceURI, "text"));
    tick.setAttribute("transform", `translate(${last = x} 231)`);
    tick.textContent = share;
  }
  move(shown.start);
}

function follow(event) {
  const box = plot.getBoundingClientRect();
  move(shown.own.length * (event.clientX - box.left) / box.width);
}

plot.addEventListener("pointerdown", (event) => {
  plot.setPointerCapture(event.pointerId);
  follow(event);
});
plot.addEventListener("pointermove", (event) => plot.hasPointerCapture(event.pointerId) && follow(event));
plot.addEventListener("keydown", (event) => move(place + ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0)));
find("select").append(...classes.map(({ name }, index) => new Option(name, index)));
find("select").addEventListener("change", (event) => show(event.target.value));
show(0);
