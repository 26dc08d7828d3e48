import { get, request } from "./api.js";
import { attempt, h, kept, table, warning, warnings } from "./dom.js";
import { box, field, folded, form, restore, select, sendFile, text } from "./forms.js";
import { pagedList, recordLink } from "./lists.js";
import { count, counted, datasetName, moment } from "./words.js";

const FORMATS = "CSV, Parquet, JSON Lines, xlsx or npz, a zip of one such table, or a zip or tar of images with a metadata table.";
/** The files of this tab's uploads by their dataset, so that one can be read again with other options. */
const files = new Map();
const optionsOf = (id) => kept(`options.${id}`, []);

export async function datasetsPage(context) {
  const { show, signal, mayWrite } = context;
  const row = (dataset) => [
    recordLink("datasets", dataset, datasetName(dataset), dataset.name && dataset.filename),
    dataset.kind,
    count(dataset.rows),
    moment(dataset.created_at),
  ];
  const list = await pagedList(context, "datasets", { headings: ["File", "Kind", "Rows", "Uploaded"], row, none: "No datasets yet." });
  const uploading = mayWrite && form({ class: "card" }, async (data, place) => open(await store(data.get("file"), data, place), signal),
    h("div", { class: "row" }, field("File", h("input", { type: "file", name: "file", required: true })), field("Name, if you like", text("name"))),
    h("p", {}, h("small", {}, FORMATS)),
    folded("Options for reading it", readOptions()),
    h("button", { class: "primary" }, "Upload"),
  );
  show(h("h1", {}, "Datasets"), uploading, list.controls, list.rows);
}

function readOptions() {
  return h("div", { class: "options" },
    field("Header row", select({ name: "header" }, [["", "usual"], ["true", "yes"], ["false", "none"]])),
    field("Column names", text("columns", "age,sex,income")),
    field("Delimiter", text("delimiter", "; or tab")),
    field("Encoding", text("encoding", "utf-8")),
    field("Decimal mark", select({ name: "decimal" }, [["", "detect"], [".", "point"], [",", "comma"]])),
    field("Types", text("types", "zip:text")),
    field("Sheet", text("sheet")),
    field("Leading rows to skip", text("skip_rows", null, { inputmode: "numeric", pattern: "\\d*" })),
    field("Trailing rows to skip", text("skip_footer", null, { inputmode: "numeric", pattern: "\\d*" })),
    field("Values that mean missing", text("missing", "-999, Exempt")),
  );
}

async function store(file, data, place) {
  const entries = [...data].filter(([name]) => name !== "file");
  const { id } = await sendFile("/v1/datasets", file, entries, place);
  files.set(id, file);
  optionsOf(id).set(entries);
  return id;
}

function open(id, signal) {
  if (!signal.aborted) location.hash = `#/datasets/${id}`;
}

export async function datasetPage({ show, signal, mayWrite }, id) {
  const path = `/v1/datasets/${id}`;
  const [dataset, first, jobs] = await Promise.all([path, mayWrite && `${path}/rows`, `/v1/jobs?dataset=${id}&limit=1`].map((each) => each && get(each, signal)));
  const outcome = h("div");
  const erase = attempt(outcome, async () => {
    if (!confirm("Erase its rows, features and predictions? Reports and models stay.")) return;
    await request("DELETE", path);
    location.hash = "#/datasets";
  });
  const columns = dataset.columns.map((column) => [
    column.name,
    typeOf(column),
    count(column.missing),
    count(column.distinct) + (column.more_distinct ? "+" : ""),
    column.flaw ?? column.frequent.slice(0, 4).map((each) => `${each.value} (${count(each.count)})`).join(", "),
  ]);
  const missing = dataset.missing_images;
  show(
    h("h1", {}, datasetName(dataset)),
    h("p", {}, `${counted(dataset.rows, "row")}, uploaded ${moment(dataset.created_at)}. `, h("code", {}, id)),
    missing && warning(`${counted(missing.count, "image is", "images are")} missing: ${missing.first.join(", ")}`),
    warnings(dataset.warnings),
    h("p", { class: "actions" },
      mayWrite && h("a", { class: "button primary", href: `#/datasets/${id}/new` }, "New job"),
      h("a", { class: "button", href: `#/jobs?dataset=${id}` }, "Its jobs"),
      mayWrite && h("button", { onclick: erase }, "Erase"),
    ),
    outcome,
    mayWrite && h("div", { class: "beside" }, firstRows(dataset, first.rows), rereadForm(dataset, jobs.data.length > 0, signal)),
    h("h2", {}, "Columns"),
    table("Columns", ["Column", "Type", "Missing", "Distinct", "Commonest values"], columns, { stacked: true }),
  );
}

const typeOf = (column) => (column.width ? `${column.type} of ${column.width}` : column.type);

function firstRows(dataset, rows) {
  const columns = dataset.columns.filter(({ name }) => Object.hasOwn(rows[0], name));
  const cells = rows.map((row) => columns.map(({ name }) => row[name] ?? h("i", {}, "missing")));
  return h("section", { class: "first-rows" },
    h("h2", {}, "The first rows, as they were read"),
    table("First rows", columns.map((column) => [column.name, h("small", {}, typeOf(column))]), cells),
    columns.length < dataset.columns.length && h("small", {}, `These are the first ${columns.length} columns.`),
  );
}

function rereadForm({ id, name }, hasJobs, signal) {
  async function reread(data, place) {
    const isReplaced = data.has("replace");
    data.delete("replace");
    data.set("name", name ?? "");
    const again = await store(data.get("file").name ? data.get("file") : files.get(id), data, place);
    if (isReplaced) await request("DELETE", `/v1/datasets/${id}`);
    open(again, signal);
  }
  const element = form({ class: "card" }, reread,
    h("h2", {}, "Not as in your file?"),
    readOptions(),
    field("File", h("input", { type: "file", name: "file", required: !files.has(id) }), files.has(id) && "Choose it again only if you have changed it."),
    // Erasing it would take its jobs' predictions too.
    !hasJobs && box("replace", "yes", "Erase this reading of it afterwards"),
    h("button", {}, "Read it again"),
  );
  restore(element, [...optionsOf(id).get(), ...(files.has(id) ? [["replace", "yes"]] : [])]);
  return element;
}
