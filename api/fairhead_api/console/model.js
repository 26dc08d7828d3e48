// One model: where it came from, its files, and a row to try it on.

import { get, getIfKept, request, withQuery } from "./api.js";
import { attempt, facts, fill, h, Problem, warnings } from "./dom.js";
import { downloads, modelFiles } from "./downloads.js";
import { decimal, field, form, readNumber, select, text } from "./forms.js";
import { badge, datasetName, family, modelName, moment, number, task } from "./words.js";

export async function modelPage({ show, signal, mayWrite }, id) {
  const model = await get(`/v1/models/${id}`, signal);
  const { links } = model;
  const paths = [links.job, links.dataset, links.parent, `${links.self}/inputs`, mayWrite && "/v1/datasets"];
  const [job, dataset, parent, { inputs }, datasets] = await Promise.all(paths.map((path) => path && getIfKept(path, signal)));
  const source = (collection, wanted, record, name) =>
    wanted && (record ? h("a", { href: `#/${collection}/${wanted}` }, name(record)) : [h("code", {}, wanted), ", which has been erased"]);
  const outcome = h("div");
  const erase = attempt(outcome, async () => {
    if (!confirm("Erase this model? It stops answering at once. Its job's report stays.")) return;
    await request("DELETE", links.self);
    location.hash = "#/models";
  });
  show(
    h("h1", {}, modelName(model)),
    facts([
      ["Id", h("code", {}, id)],
      ["Kind", family(model.backbone)],
      ["Predicts", `${model.label ? `${model.label}: ` : ""}${model.classes.join(", ")}`],
      [model.job ? "Made" : "Imported", moment(model.created_at)],
      ["By the job", source("jobs", model.job, job, ({ name, spec }) => name ?? task(spec))],
      ["Verdict", badge(job?.verdict)],
      ["On the dataset", source("datasets", model.dataset, dataset, datasetName)],
      ["From the model", source("models", model.parent, parent, modelName)],
    ]),
    h("div", { class: "card" }, downloads("Download", modelFiles(model)), mayWrite && useForm(model, datasets.data)),
    h("h2", {}, model.kind === "images" ? "Try an image" : "Try a row"),
    trialForm(model, inputs),
    mayWrite && [h("p", {}, h("button", { onclick: erase }, "Erase the model")), outcome],
  );
}

function useForm(model, datasets) {
  const fitting = datasets.filter(({ kind }) => (kind === "images") === (model.kind === "images"));
  if (!fitting.length) return h("p", {}, "To make it fairer or to audit it, first ", h("a", { href: "#/datasets" }, "upload a dataset"), ".");
  const dataset = select({}, fitting.map((each) => [each.id, `${datasetName(each)}, ${moment(each.created_at)}`]));
  const button = (kind, title) =>
    h("button", { onclick: () => (location.hash = withQuery(`#/datasets/${dataset.value}/new`, { kind, model: model.id })) }, title);
  return h("div", { class: "row" }, field("With the dataset", dataset), button("finetune", "Make it fairer"), button("audit", "Audit it"));
}

function trialForm(model, inputs) {
  const isImage = model.kind === "images";
  const control = ({ name, kind }) => {
    if (kind === "numeric") return decimal(`rows.0.${name}`);
    return kind === "categorical" ? text(`rows.0.${name}`) : h("textarea", { name: `rows.0.${name}`, rows: 2 });
  };
  async function predict(data, place) {
    const row = () => Object.fromEntries(inputs.map(({ name, kind }) => [name, cell(data.get(`rows.0.${name}`), kind, `rows.0.${name}`)]));
    const answer = await request("POST", `${model.links.self}/predict`, isImage ? { body: data } : { json: { rows: [row()] } });
    const [{ prediction, score, probability }] = answer.predictions;
    const figures = [["Prediction", h("b", {}, String(prediction))], ["Score", number(score, "plain")], ["Probability", probability != null && number(probability, "percent")]];
    fill(place, h("div", { class: "answer" }, facts(figures), warnings(answer.warnings)));
  }
  // An answer must not stay beside a row that it is not for.
  return form({ oninput: ({ currentTarget }) => currentTarget.querySelector(".answer")?.remove() }, predict,
    isImage ? field("Image", h("input", { type: "file", name: "file", accept: "image/*", required: true }))
      : h("div", { class: "options" }, inputs.map((input) => field(input.name, control(input)))),
    h("p", { class: "actions" }, h("button", { class: "primary" }, "Predict"), model.kind === "table" && h("small", {}, "An empty field is a missing value.")),
  );
}

function cell(written, kind, name) {
  // A column of true and false is numeric too. The service reads such words as a file's.
  if (kind === "numeric") return /\d/.test(written) ? readNumber(written, name) : written.trim() || null;
  if (kind !== "embedding") return kind === "categorical" ? written || null : written;
  try {
    return JSON.parse(written);
  } catch {
    throw new Problem({ field: name, detail: "Write its numbers as a list, such as [0.1, 2]." });
  }
}
