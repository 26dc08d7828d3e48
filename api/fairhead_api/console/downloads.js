import { prepareDownload } from "./api.js";
import { attempt, fill, h } from "./dom.js";

const NATIVE = { lightgbm: "LightGBM file", xgboost: "XGBoost file" };

/** Links to `files`, each as [title, path, file name]. Those without a path are left out. */
export function downloads(title, files) {
  const outcome = h("div", { "aria-live": "polite" });
  const links = files.filter(([, href]) => href).map(([label, href, name = ""]) => {
    const onclick = attempt(outcome, async () => {
      fill(outcome, `Preparing “${label}”…`);
      await prepareDownload(href);
      fill(outcome);
      h("a", { href, download: name }).click();
    });
    return h("a", { class: "button", href, download: name, onclick }, label);
  });
  return [h("p", { class: "actions" }, h("b", {}, title), links), outcome];
}

export function modelFiles({ links, backbone }) {
  return [
    [NATIVE[backbone.name] ?? "Its library's files", links.native],
    ["Safetensors", links.safetensors],
    ["ONNX", links.onnx],
    ["MLflow", links.mlflow],
    ["Model bundle", links.download],
  ];
}
