// The controls of the form for a job. Each part shows only when the choices before it call for it.

import { h } from "./dom.js";
import { box, decimal, field, folded, options, select, text, when } from "./forms.js";
import { chosen, COLUMN, STORED, TEXT_MODEL } from "./job_spec.js";
import { modelName, moment } from "./words.js";

const TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2";
const OWN_MODELS = {
  table: [["lightgbm", "New boosted trees (LightGBM)"], ["mlp", "A new neural network (MLP)"], [TEXT_MODEL, "A text model from the hub"]],
  images: [["resnet18", "ResNet-18, pretrained"]],
};
const ACROSS = [["", "Their intersections"], ["each", "Each attribute by itself"], ["both", "Both"]];
const PERIODS = [["", "its values are the periods or sites"], ...["day", "week", "month", "quarter", "year"].map((each) => [each, each])];
const DATE_ORDERS = [["", "clear from the dates"], ["dmy", "day, month, year"], ["mdy", "month, day, year"], ["ymd", "year, month, day"]];

export const isAudit = (data) => data.get("kind") === "audit";
const trains = (data) => !isAudit(data);
const row = (...children) => h("div", { class: "row" }, children);
const group = (label, pairs) => pairs.length > 0 && h("optgroup", { label }, options(pairs));

export function jobFields(dataset, models, terms) {
  const columns = dataset.columns.filter((column) => !["embedding", "other"].includes(column.type));
  const names = columns.map(({ name }) => [name, name]);
  const stored = models.map((model) => [STORED + model.id, `${modelName(model)}, ${moment(model.created_at)}`]);
  const storedModel = (data) => models.find(({ id }) => id === chosen(data.get("backbone") ?? data.get("prediction_column"), STORED));
  const readsText = (data) => data.get("backbone") === TEXT_MODEL || storedModel(data)?.kind === "text";
  const budgetOf = (data) => terms.notions[data.get("fairness.notion")].budget;
  const budget = (name, title, help, value) => when((data) => budgetOf(data) === name, field(title, decimal(`fairness.${name}`, { value }), help));
  return [
    row(
      field("Task", select({ name: "kind" }, [["finetune", "Make a fairer model"], ["audit", "Audit decisions or a model"]])),
      when(trains, field("Model", h("select", { name: "backbone", "data-also": "model" },
        options(OWN_MODELS[dataset.kind]), group("Stored models", stored), options([["", "As under “Further fields”"]])))),
      when(isAudit, field("Decisions or scores", h("select", { name: "prediction_column", required: true, "data-also": "model" },
        options([["", "Choose…"]]), group("Columns", names.map(([name]) => [COLUMN + name, name])), group("Stored models", stored)))),
    ),
    when((data) => columns.some((column) => isQuantity(column) && COLUMN + column.name === data.get("prediction_column")),
      field("Threshold", decimal("threshold"), "For scores: from this value up, the decision is positive.")),
    when((data) => data.get("backbone") === TEXT_MODEL, field("Name on the hub", text("backbone.name", null, { value: TEXT_ENCODER, required: true, size: 40 }))),
    when(readsText, field("Text column", select({ name: "text_column" }, [["", "Choose…"], ...names]))),
    when((data) => trains(data) && storedModel(data)?.job === null, box("backbone.unseen", "yes", "The model was not trained or tuned on any of these rows")),
    row(field("Label", select({ name: "label" }, [["", "Choose…"], ...names])), field("Positive value", select({ name: "positive" }, []))),
    h("fieldset", { "data-title": "Sensitive columns" }, h("legend", {}, "Sensitive columns"), h("div", { class: "choices" }, columns.map(sensitiveChoice))),
    when((data) => data.getAll("sensitive").length > 1, field("Groups to compare", select({ name: "fairness.across" }, ACROSS))),
    field("Definition of fairness", select({ name: "fairness.notion" }, Object.entries(terms.notions).map(([name, { title }]) => [name, title])), h("span", { id: "notion-use" })),
    budget("max_gap", "Budget: the largest gap", "0.1 is ten points. Left empty, training trades a point of accuracy for a point of fairness.", 0.1),
    budget("min_accuracy", "Budget: the lowest accuracy", "0.7 is 70%."),
    folded("Favourable outcome and operating point",
      field("Favourable outcome", select({ name: "favourable" }, []), "The one that people want. Selection rates count it."),
      when(trains, operatingPoint())),
    when(isAudit, folded("Over time, or by site",
      field("Column of dates, periods or sites", select({ name: "over.column" }, [["", "None"], ...names])),
      when((data) => data.get("over.column"), row(field("Every", select({ name: "over.every" }, PERIODS)), field("Order within a date", select({ name: "over.date_order" }, DATE_ORDERS)))))),
    when((data) => trains(data) && dataset.kind === "table" && !readsText(data) && !storedModel(data), folded("Columns that the model must not see",
      h("div", { class: "choices", "data-title": "Columns that the model must not see" }, dataset.columns.map(({ name }) => box("exclude", name))))),
    folded("Name, and further fields",
      field("Name", text("name")),
      field("Further fields", h("textarea", { name: "more", rows: 3, placeholder: '{"method": "fdr"}' }), "Any others of the spec, as JSON.")),
  ];
}

const isQuantity = (column) => ["integer", "number"].includes(column.type) && column.distinct > 2;

function sensitiveChoice(column) {
  const bins = () => text(`bins.${column.name}`, "cut at 25, 60", { "aria-label": `Cut ${column.name} at`, class: "bins" });
  return h("div", {}, box("sensitive", column.name), isQuantity(column) && bins());
}

function operatingPoint() {
  const by = (kind) => (data) => data.get("operating_point") === kind;
  const needed = (name) => decimal(`operating_point.${name}`, { required: true, size: 8 });
  return [
    field("Operating point", select({ name: "operating_point" }, [["", "The best balanced accuracy"], ["rate", "An approval rate"], ["costs", "The lowest cost of errors"]])),
    when(by("rate"), field("Approval rate", needed("selection_rate"), "The share that gets the favourable outcome, such as 0.25 or 25%.")),
    when(by("costs"), row(field("Cost of a false positive", needed("costs.false_positive")), field("Cost of a false negative", needed("costs.false_negative")))),
  ];
}
