// The console's two small charts. The report draws its own.

import { h } from "./dom.js";
import { number } from "./words.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [56, 466, 12, 150];
const CURVES = { loss: "Training loss", validation_loss: "Validation loss (dashed)" };

/** Axes that span the values. `draw(x, y)` gives the marks, and the writers label each axis's ends. */
function chart(title, [xs, writeX], [ys, writeY], draw, caption) {
  const [left, right, low, high] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const x = (value) => LEFT + 8 + ((RIGHT - LEFT - 8) * (value - left)) / (right - left || 1);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low || 1);
  const label = (text, across, down, anchor) => h("text", { x: across, y: down, "text-anchor": anchor }, text);
  return h("figure", {},
    h("svg", { viewBox: "0 0 480 180", role: "img", "aria-label": title },
      h("polyline", { class: "axis", points: `${LEFT},${TOP} ${LEFT},${BOTTOM + 8} ${RIGHT},${BOTTOM + 8}` }),
      draw(x, y),
      label(writeY(high), LEFT - 6, TOP + 4, "end"),
      label(writeY(low), LEFT - 6, BOTTOM + 4, "end"),
      label(writeX(left), LEFT, BOTTOM + 24, "start"),
      label(writeX(right), RIGHT, BOTTOM + 24, "end"),
    ),
    h("figcaption", {}, caption),
  );
}

/** The latest run of epochs among a job's events, or nothing before the second epoch. */
export function lossCurve(events) {
  let epochs = [];
  for (const { figures } of events.filter((event) => event.figures?.epoch)) {
    epochs = [...epochs.filter(({ epoch }) => epoch < figures.epoch), figures];
  }
  if (epochs.length < 2) return null;
  const names = Object.keys(CURVES).filter((name) => epochs.every((epoch) => name in epoch));
  return chart("Loss by epoch",
    [epochs.map(({ epoch }) => epoch), (epoch) => `epoch ${epoch}`],
    [names.flatMap((name) => epochs.map((epoch) => epoch[name])), (loss) => loss.toPrecision(3)],
    (x, y) => names.map((name) => h("polyline", { class: name, points: epochs.map((each) => `${x(each.epoch)},${y(each[name])}`).join(" ") })),
    names.map((name) => h("span", { class: name }, CURVES[name])),
  );
}

/** `across` and `up` are metrics' terms with their `name`. */
export function frontierChart(points, across, up, picked, onPick) {
  const axis = ({ name, unit }) => [points.map((point) => point[name]), (value) => number(value, unit)];
  const dot = (x, y) => (point, index) => h("circle", {
    class: `${index === picked ? "picked" : ""} ${point.chosen ? "chosen" : ""}`,
    cx: x(point[across.name]), cy: y(point[up.name]), r: index === picked ? 7 : 5, onclick: () => onPick(index),
  });
  const markedLast = (first, second) => Math.sign(first.classList.length) - Math.sign(second.classList.length);
  const caption = `Across: ${across.title}${across.unit === "points" ? ", in points" : ""}. Up: ${up.title}. The dark dot is this job's model.`;
  return chart("Frontier", axis(across), axis(up), (x, y) => points.map(dot(x, y)).sort(markedLast), caption);
}
