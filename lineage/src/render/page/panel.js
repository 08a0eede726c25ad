// The panel, which tells about the chosen column, dataset or job.

// A longer list waits behind a button.
const ITEMS_SHOWN = 8;

const KEYWORDS =
  "all and as asc between by case cross desc distinct else end except exists false filter from full group having in " +
  "inner intersect interval is join lateral left like limit not null on or order outer over partition right select " +
  "then true union using when where with";
const TOKEN = new RegExp(
  String.raw`(?<constant>'(?:[^'\\]|\\.)*'|\b\d[\d.]*\b)|(?<keyword>\b(?:${KEYWORDS.replaceAll(" ", "|")})\b)` +
    String.raw`|(?<call>\w+(?=\())|\w+|--.*|[^]`,
  "gi",
);

function sql(text) {
  const parts = [...text.matchAll(TOKEN)].map(({ 0: token, groups }) => {
    const kind = Object.keys(groups).find((name) => groups[name]);
    return kind ? element("span", kind, token) : token;
  });
  return element("pre", "", parts);
}

function section(title, ...children) {
  return children.flat(Infinity).some(Boolean) && element("section", "", element("h3", "", title), children);
}

function shortList(things, item, count = ITEMS_SHOWN) {
  if (things.length <= count + 1) return things.map(item);
  const more = element("button", "item note", `Show ${things.length - count} more`);
  more.addEventListener("click", () => more.replaceWith(element("div", "", things.slice(count).map(item))));
  return [things.slice(0, count).map(item), more];
}

function badge(text, tone = text) {
  return element("span", `badge end ${tone}`, text);
}

function item(thing, note, ...after) {
  const classes = `item ${thing.gone ? "gone" : ""}`;
  return link(thing, classes, element("span", "name", thing.title), element("span", "note", note), after);
}

/** Each column that was reached, and a dataset's rows where no column of it was. */
function reachedList({ nodes }) {
  const named = new Set([...nodes.keys()].filter((node) => node.kind === "column").map((node) => node.home));
  const listed = [...nodes].filter(([node]) => node.kind === "column" || !named.has(node));
  return shortList(listed, ([node, relation]) => item(node, node.kind === "column" ? node.home.title : "its rows", badge(relation)), 5);
}

function reachedDatasets({ nodes }, own) {
  const homes = new Set([...nodes.keys()].map((node) => node.home).filter((home) => home !== own));
  return shortList([...homes], (dataset) => item(dataset, dataset.folder));
}

function rowsWritten(run, dataset) {
  const isAsked = ({ namespace, name }) => !dataset || (namespace === dataset.namespace && name === dataset.name);
  const outputs = run.outputs.filter(isAsked);
  return outputs.length ? outputs.reduce((sum, output) => sum + output.rows, 0) : undefined;
}

function runList(job, dataset, count) {
  const most = Math.max(1, ...job.runs.map((run) => rowsWritten(run, dataset) ?? 0));
  const row = (run) => {
    const rows = rowsWritten(run, dataset);
    const bar = element("div");
    bar.style.width = `${(100 * (rows ?? 0)) / most}%`;
    const passed = run.checks.filter((check) => check.success).length;
    const time = new Date(run.started).toLocaleString("en-US", {
      month: "short",
      day: "numeric",
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
    });
    const line = element(
      "div",
      "item run",
      runDot(run),
      time,
      element("div", "bar", bar),
      element("span", "count", rows === undefined ? run.state.toLowerCase() : counted(rows, "row")),
      run.checks.length > 0 && badge(`${passed}/${run.checks.length}`, passed === run.checks.length ? "good" : "warn"),
    );
    const seconds = run.seconds !== null && `${run.seconds.toFixed(2)} s`;
    line.title = [`run ${run.id}`, seconds, run.parent && `started by ${run.parent}`].filter(Boolean).join("\n");
    return [line, run.error && element("p", "bad", run.error)];
  };
  return shortList(job.runs, row, count);
}

function checkList(job) {
  const checks = job.runs.find((run) => run.checks.length)?.checks ?? [];
  const row = (check) => {
    const tone = check.success ? "good" : check.severity?.startsWith("warn") ? "warn" : "bad";
    const line = element(
      "div",
      "item",
      element("span", "name", check.assertion),
      element("span", "note", [check.on, check.column].filter(Boolean).join(".")),
      badge(check.success ? "passed" : "failed", tone),
    );
    const facts = [check.description, check.expected && `expected ${check.expected}`, check.actual && `found ${check.actual}`];
    line.title = facts.filter(Boolean).join("\n");
    return line;
  };
  return shortList(checks.toSorted((a, b) => a.success - b.success), row);
}

function history(job, dataset, count) {
  return job && [section(`Runs of ${job.name}`, runList(job, dataset, count)), section("Quality", checkList(job))];
}

function inStep(step) {
  return step ? ` · step ${step}` : "";
}

function columnPanel(column, path) {
  const { home } = column;
  const formula = ({ name, expression, step }) => [element("p", "note", name + inStep(step)), sql(expression)];
  const up = new Map([...path.up.nodes].filter(([node]) => node !== home));
  return [
    element("h2", "", column.name),
    element("p", "", column.type || "column", " in ", link(home, "", home.label)),
    column.gone && element("p", "bad", "The dataset was last written without this column."),
    section(`Expression${inStep(column.step)}`, column.expression && sql(column.expression), shortList(column.via ?? [], formula, 2)),
    section("Comes from", reachedList({ nodes: up })),
    section("Goes to", reachedList(path.down)),
    history(home.writtenBy[0], home, 4),
  ];
}

function columnList(dataset) {
  const list = element("div");
  const filter = Object.assign(element("input"), { type: "search", placeholder: "Filter columns" });
  const fill = () => {
    const matching = dataset.columns.filter((column) => column.name.toLowerCase().includes(filter.value.toLowerCase()));
    list.replaceChildren(element("div", "", shortList(matching, (column) => item(column, column.type), PLACES)));
  };
  filter.addEventListener("input", fill);
  fill();
  return dataset.columns.length > 0 && [dataset.columns.length > PLACES && filter, list];
}

function datasetPanel(dataset, path) {
  const condition = ({ subtype, expression, step }) => [element("p", "note", subtype.toLowerCase() + inStep(step)), sql(expression)];
  return [
    element("h2", "", dataset.title),
    element("p", "", dataset.label),
    section(counted(dataset.columns.length, "column"), columnList(dataset)),
    section("Which rows", shortList(dataset.conditions, condition, 4)),
    section("Comes from", reachedDatasets(path.up, dataset)),
    section("Goes to", reachedDatasets(path.down, dataset)),
    dataset.writtenBy.map((job) => history(job, dataset, 5)),
  ];
}

function jobPanel(job) {
  const using = (role) => datasets.filter((dataset) => dataset[role].includes(job));
  const list = (role) => shortList(using(role), (dataset) => item(dataset, dataset.folder));
  return [
    element("h2", "", job.name),
    element("p", "", `job in ${job.namespace} · ${counted(job.runCount, "run")}`),
    history(job, undefined, ITEMS_SHOWN),
    section("Reads", list("readBy")),
    section("Writes", list("writtenBy")),
    section("SQL", job.sql && sql(job.sql)),
  ];
}

function overviewPanel() {
  const row = (job) => item(job, counted(job.runCount, "run"), element("span", "end"), runDots(job, 5));
  const hint = datasets.length ? "Click a dataset or a column to see where it comes from and what it feeds." : "No run has completed yet.";
  return [element("h2", "", "Lineage"), element("p", "", hint), section("Jobs", jobs.map(row))];
}

function showPanel(path) {
  const panels = { column: columnPanel, dataset: datasetPanel, job: jobPanel };
  const panel = document.getElementById("panel");
  panel.replaceChildren(element("div", "", (panels[path.chosen?.kind] ?? overviewPanel)(path.chosen, path)));
  panel.scrollTop = 0;
}

