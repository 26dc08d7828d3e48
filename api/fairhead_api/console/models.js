// The list of models, and the form that imports one.

import { h } from "./dom.js";
import { field, folded, form, select, sendFile, text, when } from "./forms.js";
import { pagedList, recordLink } from "./lists.js";
import { family, modelName, moment } from "./words.js";

const SOURCES = [
  ["lightgbm", "LightGBM's save_model"],
  ["xgboost", "XGBoost's save_model"],
  ["transformers", "transformers' save_pretrained, zipped"],
  ["timm", "timm, as safetensors"],
  ["torchvision", "torchvision, as safetensors"],
  ["", "Fairhead, as a bundle"],
];

export async function modelsPage(context) {
  const row = (model) => [recordLink("models", model, modelName(model)), family(model.backbone), model.job ? "a job" : "an import", moment(model.created_at)];
  const list = await pagedList(context, "models", { headings: ["Model", "Kind", "From", "Created"], row, none: "No models yet." });
  context.show(h("h1", {}, "Models"), context.mayWrite && importForm(context.signal), list.controls, list.rows);
}

function importForm(signal) {
  const from = (...libraries) => (data) => libraries.includes(data.get("library"));
  const needed = (name, placeholder) => text(name, placeholder, { required: true });
  const interpolations = ["bilinear", "bicubic", "nearest", "lanczos"].map((each) => [each, each]);
  async function send(data, place) {
    const { id } = await sendFile("/v1/models", data.get("file"), data, place);
    if (!signal.aborted) location.hash = `#/models/${id}`;
  }
  return form({ class: "card" }, send,
    h("h2", {}, "Import your own model"),
    h("div", { class: "row" },
      field("File", h("input", { type: "file", name: "file", required: true })),
      field("Saved by", select({ name: "library" }, SOURCES)),
      field("Name, if you like", text("name")),
    ),
    when((data) => data.get("library"), h("div", { class: "options" },
      field("Classes", text("classes", "no, yes"), "The label's values, in the order of the model's outputs."),
      field("Positive class", text("positive", "yes"), "The one that its score is for."),
      field("Label", text("label"), "The column that it predicts."),
      when(from("transformers"), field("Text column", text("text_column", "text"), "For a text model.")),
    )),
    when(from("lightgbm", "xgboost"), folded("If its file lacks the columns' names or categories", h("div", { class: "options" },
      field("Columns", text("columns", "age, income"), "In the order of training."),
      field("Categories", text("categories", '{"city": ["Lima", "Oslo"]}'), "As JSON, in the order of their codes."),
    ))),
    when(from("timm", "torchvision"), h("div", { class: "options" },
      field("Architecture", needed("architecture", "resnet18")),
      field("Resize to", needed("resize", "256"), "The shorter side, or height and width."),
      field("Interpolation", select({ name: "interpolation", required: true }, [["", "Choose…"], ...interpolations])),
      field("Crop to", needed("image_size", "224")),
      field("Mean", needed("mean", "0.485, 0.456, 0.406")),
      field("Standard deviation", needed("std", "0.229, 0.224, 0.225")),
      field("Last layer", text("last_layer", "fc.1"), "Only if it was moved."),
      field("Transforms its input", select({ name: "transform_input" }, [["", "does not apply"], ["true", "yes"], ["false", "no"]]), "For GoogLeNet and Inception."),
    )),
    h("button", { class: "primary" }, "Import"),
  );
}
