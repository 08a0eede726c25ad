// The graph as objects that refer to each other, and the paths through it.

const data = JSON.parse(document.getElementById("data").textContent);
const { datasets, jobs, edges } = data.graph;

// From the strongest to the weakest. A path is as weak as its weakest edge.
const RELATIONS = ["direct", "masked", "unknown", "indirect"];

// A node is a column, or a dataset, which stands for its rows. `home` is the dataset of either.
for (const dataset of datasets) {
  const cut = dataset.label.lastIndexOf("/") + 1;
  Object.assign(dataset, {
    kind: "dataset",
    home: dataset,
    title: dataset.label.slice(cut) || dataset.label,
    folder: dataset.label.slice(0, cut),
    writtenBy: dataset.writtenBy.map((job) => jobs[job]),
    readBy: dataset.readBy.map((job) => jobs[job]),
    up: [],
    down: [],
  });
  for (const column of dataset.columns) {
    const label = `${dataset.label}:${column.name}`;
    Object.assign(column, { kind: "column", home: dataset, title: column.name, label, up: [], down: [] });
  }
}
for (const job of jobs) {
  Object.assign(job, { kind: "job", title: job.name, label: `job:${job.namespace}/${job.name}` });
}
for (const edge of edges) {
  const node = ({ dataset, column }) => (column === null ? datasets[dataset] : datasets[dataset].columns[column]);
  Object.assign(edge, { from: node(edge.from), to: node(edge.to), strength: RELATIONS.indexOf(edge.relation) });
  edge.from.down.push(edge);
  edge.to.up.push(edge);
}

const everything = [...datasets, ...jobs, ...datasets.flatMap((dataset) => dataset.columns)];

/** The nodes and edges on one side of `starts`, "up" or "down", each with its strongest relation. */
function reach(starts, side, withIndirect) {
  const nodes = new Map(starts.map((node) => [node, "direct"]));
  const used = new Map();
  RELATIONS.slice(0, withIndirect ? 4 : 3).forEach((relation, strength) => {
    // A value depends on which rows there are.
    if (relation === "indirect" && side === "up") {
      starts.filter((node) => !nodes.has(node.home)).forEach((node) => nodes.set(node.home, relation));
    }
    // A map's iterator also visits what is added while it runs.
    for (const near of nodes.keys()) {
      for (const edge of near[side]) {
        if (edge.strength > strength || used.has(edge)) continue;
        used.set(edge, relation);
        const far = side === "up" ? edge.from : edge.to;
        if (!nodes.has(far)) nodes.set(far, relation);
      }
    }
  });
  starts.forEach((node) => nodes.delete(node));
  return { nodes, edges: used };
}

/** What is lit around the chosen thing. `marks` has the side and relation of each node and edge. */
function pathOf(chosen, withIndirect) {
  const marks = new Map();
  const path = { chosen, marks, datasets: new Set() };
  if (chosen?.kind === "job") {
    const isUsed = (dataset) => dataset.writtenBy.includes(chosen) || dataset.readBy.includes(chosen);
    path.datasets = new Set(datasets.filter(isUsed));
  } else if (chosen) {
    path.datasets.add(chosen.home);
    for (const side of ["up", "down"]) {
      path[side] = reach(chosen.kind === "column" ? [chosen] : [chosen, ...chosen.columns], side, withIndirect);
      for (const [part, relation] of [...path[side].nodes, ...path[side].edges]) {
        if (!marks.has(part)) marks.set(part, { side, relation });
        if (part.home) path.datasets.add(part.home);
      }
    }
  }
  return path;
}

/** Children that are strings become text, so no name or SQL is ever read as markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat(Infinity)) {
    if (child) made.append(child);
  }
  return made;
}

/** A button that selects a column, a dataset or a job. */
function link(target, className, ...children) {
  const button = element("button", className, children);
  button.title = target.kind === "job" ? target.name : target.label;
  button.addEventListener("click", () => select(target));
  return button;
}

function counted(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/** The latest runs, the newest on the right. */
function runDots(job, count) {
  return job.runs.slice(0, count).reverse().map(runDot);
}

function runDot(run) {
  const hasDoubts = run.checks.some((check) => !check.success);
  const tone = { COMPLETE: hasDoubts ? "warn" : "good", RUNNING: "" }[run.state] ?? "bad";
  return Object.assign(element("span", `dot ${tone}`), { title: run.state });
}

