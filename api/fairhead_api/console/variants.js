// Running a finished job again: with another budget, or at another point of its frontier.

import { startJob } from "./api.js";
import { frontierChart } from "./charts.js";
import { fill, h } from "./dom.js";
import { decimal, field, folded, form, ignoreEnter, readNumber, select } from "./forms.js";
import { amount } from "./words.js";

export function budgetForm({ spec, submitted_spec: submitted }, terms) {
  const name = terms.notions[spec.fairness.notion].budget;
  // A point of the frontier holds only for the budget that gave it.
  const method = submitted.method?.point == null ? submitted.method : { ...submitted.method, point: undefined };
  const run = (data) => startJob({ ...submitted, method, fairness: { ...submitted.fairness, [name]: readNumber(data.get(`fairness.${name}`), `fairness.${name}`) } });
  return form({ onkeydown: ignoreEnter }, run, h("div", { class: "row" },
    field("Budget", decimal(`fairness.${name}`, { required: true, value: spec.fairness[name], size: 8 })),
    h("button", {}, "Run again with this budget"),
  ));
}

export function frontierForm({ spec, submitted_spec: submitted }, report, terms) {
  const [across, up] = [terms.notions[spec.fairness.notion].metric, spec.objective].map((name) => ({ name, ...terms.metrics[name] }));
  const isAuto = spec.method.name === "auto";
  // An earlier release did not number the points of `auto`.
  const points = (report.frontier ?? []).filter((point) => point[across.name] != null && point[up.name] != null && (!isAuto || "point" in point.settings));
  if (points.length < 2) return null;
  const describe = (point) => `${[across, up].map(({ name, title, unit }) => `${title} ${amount(point[name], unit)}`).join(", ")}${point.chosen ? " (this job)" : ""}`;
  const choice = select({ oninput: () => pick(choice.selectedIndex) }, points.map((point, index) => [index, describe(point)]));
  const [chart, button] = [h("div"), h("button", {}, "Get this model")];

  function pick(index) {
    choice.selectedIndex = index;
    button.disabled = points[index].chosen;
    fill(chart, frontierChart(points, across, up, index, pick));
  }
  function run() {
    const { settings } = points[choice.selectedIndex];
    const given = typeof submitted.method === "object" && submitted.method;
    return startJob({ ...submitted, method: { ...given, name: spec.method.name, ...(isAuto ? { point: settings.point } : settings) } });
  }
  pick(Math.max(0, points.findIndex((point) => point.chosen)));
  return folded("Choose another point of the frontier", form({ onkeydown: ignoreEnter }, run,
    h("p", {}, "These are estimates from before the test. A new job makes the model that you choose, and tests it. Trying several until one passes flatters that one."),
    chart,
    h("div", { class: "row" }, field("Point", choice), button),
  ));
}
