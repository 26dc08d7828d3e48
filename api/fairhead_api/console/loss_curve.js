import { h } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [56, 470, 12, 150];
const CURVES = { loss: "Training loss", validation_loss: "Validation loss (dashed)" };

/** The latest run of epochs among a job's events, or nothing before the second epoch. */
export function lossCurve(events) {
  let epochs = [];
  for (const { figures } of events.filter((event) => event.figures?.epoch)) {
    epochs = [...epochs.filter(({ epoch }) => epoch < figures.epoch), figures];
  }
  if (epochs.length < 2) return null;
  const names = Object.keys(CURVES).filter((name) => epochs.every((epoch) => name in epoch));
  const values = names.flatMap((name) => epochs.map((epoch) => epoch[name]));
  const [low, high, first, last] = [Math.min(...values), Math.max(...values), epochs[0].epoch, epochs.at(-1).epoch];
  const x = (epoch) => LEFT + ((RIGHT - LEFT) * (epoch - first)) / (last - first);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low || 1);
  const label = (text, across, down, anchor) => h("text", { x: across, y: down, "text-anchor": anchor }, text);
  return h("figure", {},
    h("svg", { viewBox: "0 0 480 176", role: "img", "aria-label": "Loss by epoch" },
      h("polyline", { class: "axis", points: `${LEFT},${TOP} ${LEFT},${BOTTOM + 4} ${RIGHT},${BOTTOM + 4}` }),
      names.map((name) => h("polyline", { class: name, points: epochs.map((each) => `${x(each.epoch)},${y(each[name])}`).join(" ") })),
      label(high.toPrecision(3), LEFT - 6, TOP + 4, "end"),
      label(low.toPrecision(3), LEFT - 6, BOTTOM + 4, "end"),
      label(`epoch ${first}`, LEFT, BOTTOM + 20, "start"),
      label(`epoch ${last}`, RIGHT, BOTTOM + 20, "end"),
    ),
    h("figcaption", {}, names.map((name) => h("span", { class: name }, CURVES[name]))),
  );
}
