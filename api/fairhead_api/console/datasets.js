import { get, request, upload, withQuery } from "./api.js";
import { attempt, field, fill, h, select, table, warnings } from "./dom.js";
import { count, moment } from "./words.js";

export async function datasetsPage({ show, signal, query, mayWrite }) {
  const page = await get(withQuery("/v1/datasets", { after: query.get("after"), limit: 50 }), signal);
  const rows = page.data.map((dataset) => [
    h("a", { href: `#/datasets/${dataset.id}` }, dataset.filename),
    dataset.kind,
    count(dataset.rows),
    moment(dataset.created_at),
  ]);
  show(
    h("h1", {}, "Datasets"),
    mayWrite && uploadForm(signal),
    rows.length ? table(["File", "Kind", "Rows", "Uploaded"], rows) : h("p", { class: "empty" }, "No datasets yet."),
    page.has_more && h("a", { href: `#/datasets?after=${page.data.at(-1).id}` }, "Older datasets"),
  );
}

function uploadForm(signal) {
  const outcome = h("div", { "aria-live": "polite" });
  const file = h("input", { type: "file", required: true });
  const text = (name, placeholder) => h("input", { name, placeholder });
  const onsubmit = attempt(outcome, async ({ target }) => {
    const bar = h("progress", { "aria-label": "Upload", value: 0 });
    fill(outcome, bar);
    const onProgress = (done) => (done < 1 ? (bar.value = done) : fill(outcome, "Reading the file…"));
    const dataset = await upload(file.files[0], Object.fromEntries(new FormData(target)), onProgress);
    if (!signal.aborted) location.hash = `#/datasets/${dataset.id}`;
  });
  const options = h("details", {}, h("summary", {}, "Options for reading it"), h("div", { class: "row" },
    field("Header row", select({ name: "header" }, [["", "usual"], ["true", "yes"], ["false", "none"]])),
    field("Column names", text("columns", "age,sex,income")),
    field("Delimiter", text("delimiter", "; or tab")),
    field("Encoding", text("encoding", "utf-8")),
    field("Decimal mark", select({ name: "decimal" }, [["", "detect"], [".", "point"], [",", "comma"]])),
    field("Types", text("types", "zip:text")),
    field("Sheet", text("sheet")),
    field("Leading rows to skip", h("input", { name: "skip_rows", type: "number", min: 0 })),
    field("Trailing rows to skip", h("input", { name: "skip_footer", type: "number", min: 0 })),
    field("Values that mean missing", text("missing", "-999, Exempt")),
  ));
  const help = "CSV, Parquet, JSON Lines, xlsx or npz, a zip of one such table, or a zip or tar of images with a metadata table.";
  const button = h("button", { class: "primary" }, "Upload");
  return h("form", { class: "card", onsubmit }, field("File", file, help), options, button, outcome);
}

export async function datasetPage({ show, signal, mayWrite }, id) {
  const dataset = await get(`/v1/datasets/${id}`, signal);
  const outcome = h("div");
  const erase = attempt(outcome, async () => {
    if (!confirm("Erase its rows, features and predictions? Reports and models stay.")) return;
    await request("DELETE", `/v1/datasets/${id}`);
    location.hash = "#/datasets";
  });
  const rows = dataset.columns.map((column) => [
    column.name,
    column.width ? `${column.type} of ${column.width}` : column.type,
    count(column.missing),
    count(column.distinct) + (column.more_distinct ? "+" : ""),
    column.flaw ?? column.frequent.slice(0, 4).map((each) => `${each.value} (${count(each.count)})`).join(", "),
  ]);
  const missing = dataset.missing_images;
  show(
    h("h1", {}, dataset.filename),
    h("p", {}, `${count(dataset.rows)} rows, uploaded ${moment(dataset.created_at)}. `, h("code", {}, id)),
    missing && h("p", { class: "warning" }, `${count(missing.count)} images are missing: ${missing.first.join(", ")}`),
    warnings(dataset.warnings),
    h("p", { class: "actions" },
      mayWrite && h("a", { class: "button primary", href: `#/datasets/${id}/new` }, "New job"),
      h("a", { class: "button", href: `#/jobs?dataset=${id}` }, "Its jobs"),
      mayWrite && h("button", { onclick: erase }, "Erase"),
    ),
    outcome,
    table(["Column", "Type", "Missing", "Distinct", "Commonest values"], rows),
  );
}
