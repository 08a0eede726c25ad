// Cards and wires: where they lie, how they are drawn, and how the view moves over them.

const CARD = { width: 196, title: 46, job: 24, padding: 3.5, row: 22, folded: 26 };

// A card has room for so many columns. Those on the path take the places, so no card ever moves.
const PLACES = 12;
const PLACES_ON_PATH = 30;

// Below this, text cannot be read.
const READABLE_SCALE = 0.55;

const viewport = document.getElementById("viewport");
const world = document.getElementById("world");
const view = { x: 0, y: 0, scale: 1 };

/** The box of each dataset that is shown, and the lanes in which wires pass other cards. */
let layout;

function headHeight(dataset) {
  return CARD.title + (dataset.writtenBy.length ? CARD.job : 0);
}

/** A dataset for which `placesOf` gives null is folded to its name. */
function layOut(shown, placesOf) {
  const isCrowded = shown.some((dataset) => placesOf(dataset) === null);
  const graph = new dagre.graphlib.Graph();
  graph.setGraph({ rankdir: "LR", ranksep: 76, nodesep: isCrowded ? 8 : 26, edgesep: isCrowded ? 4 : 16 });
  const ids = new Map(shown.map((dataset, position) => [dataset, `d${position}`]));
  for (const [dataset, id] of ids) {
    const places = placesOf(dataset);
    const rows = places + (dataset.columns.length > places ? 1 : 0);
    const height = places === null ? CARD.folded : headHeight(dataset) + 2 * CARD.padding + rows * CARD.row;
    graph.setNode(id, { width: CARD.width, height, places });
  }
  for (const { from, to } of edges) {
    const [a, b] = [ids.get(from.home), ids.get(to.home)];
    if (a && b && a !== b && !graph.hasEdge(a, b)) graph.setEdge(a, b, {});
  }
  dagre.layout(graph);
  const boxes = new Map();
  for (const [dataset, id] of ids) {
    const { x, y, width, height, places } = graph.node(id);
    boxes.set(dataset, { x: x - width / 2, y: y - height / 2, width, height, places });
  }
  // Every second point of a route lies among cards; the others lie between ranks.
  const lanes = (from, to) => {
    const { points } = graph.edge(ids.get(from), ids.get(to));
    return points.slice(0, -1).filter((_, position) => position > 0 && position % 2 === 0);
  };
  layout = { boxes, lanes };
}

/** The columns that get a card's places, in the dataset's order. */
function columnsShown(dataset, places, path) {
  const rank = (column) => {
    if (column === path.chosen) return -1;
    const mark = path.chosen?.kind === "column" && path.marks.get(column);
    return mark ? RELATIONS.indexOf(mark.relation) : RELATIONS.length;
  };
  const best = new Set(dataset.columns.toSorted((a, b) => rank(a) - rank(b)).slice(0, places));
  return dataset.columns.filter((column) => best.has(column));
}

function markClasses(mark) {
  return mark ? `${mark.side} ${mark.relation === "indirect" ? "indirect" : ""}` : "";
}

function columnRow(column, path) {
  const mark = path.chosen?.kind === "column" && path.marks.get(column);
  const classes = `column ${column === path.chosen ? "chosen" : markClasses(mark)} ${column.gone ? "gone" : ""}`;
  return link(column, classes, element("span", "name", column.name), element("span", "note end", column.type));
}

function cardParts(dataset, columns, path) {
  const size = dataset.rows === null ? counted(dataset.columns.length, "column") : counted(dataset.rows, "row");
  const notes = element("div", "", element("span", "note", dataset.folder), element("span", "note end", size));
  const [job] = dataset.writtenBy;
  const hidden = dataset.columns.length - columns.length;
  const rows = columns.map((column) => columnRow(column, path));
  return [
    link(dataset, "title", element("span", "name", dataset.title), notes),
    job && link(job, "job", element("span", "name", job.name), runDots(job, 5)),
    element("div", "columns", rows, hidden > 0 && link(dataset, "more", `${hidden} more`)),
  ];
}

function foldedParts(dataset) {
  const [job] = dataset.writtenBy;
  return link(dataset, "folded", element("span", "name", dataset.title), job && runDots(job, 1));
}

function card(dataset, box, columns, path) {
  const classes = `card ${path.datasets.has(dataset) ? "lit" : ""} ${dataset === path.chosen ? "chosen" : ""}`;
  const made = element("div", classes, box.places === null ? foldedParts(dataset) : cardParts(dataset, columns, path));
  made.style.cssText = `left:${box.x}px;top:${box.y}px;width:${box.width}px;height:${box.height}px`;
  return made;
}

/** From the right side of one card to the left side of another, through the lanes between them. */
function wire(from, fromY, to, toY) {
  const [start, end] = [layout.boxes.get(from), layout.boxes.get(to)];
  let [x, y] = [start.x + start.width, fromY];
  let route = `M${x} ${y}`;
  const curveTo = (nextX, nextY) => {
    const pull = Math.max((nextX - x) / 2, 36);
    route += `C${x + pull} ${y} ${nextX - pull} ${nextY} ${nextX} ${nextY}`;
  };
  for (const lane of end.x > start.x ? layout.lanes(from, to) : []) {
    curveTo(lane.x - CARD.width / 2, lane.y);
    [x, y] = [lane.x + CARD.width / 2, lane.y];
    route += `H${x}`;
  }
  curveTo(end.x, toY);
  return route;
}

/** `heights` has those of the columns that are shown. Any other node is met at its card's title. */
function drawWires(path, heights, withIndirect) {
  const routes = new Map(["", "indirect"].map((classes) => [classes, new Set()]));
  const joined = new Map(datasets.map((dataset) => [dataset, new Map()]));
  const titleHeight = ({ y, height }) => y + Math.min(height, CARD.title) / 2;
  const heightOf = (node) => heights.get(node) ?? titleHeight(layout.boxes.get(node.home));
  const add = ({ from, to }, classes, ends) => {
    if (!routes.has(classes)) routes.set(classes, new Set());
    routes.get(classes).add(wire(from.home, heightOf(ends[0]), to.home, heightOf(ends[1])));
    joined.get(from.home).set(to.home, classes.trim() || joined.get(from.home).get(to.home));
  };
  const isDrawn = ({ from, to }) => from.home !== to.home && layout.boxes.has(from.home) && layout.boxes.has(to.home);
  const drawn = edges.filter(isDrawn);
  for (const edge of drawn.filter((edge) => heights.has(edge.from) && edge.relation !== "unknown")) {
    const mark = path.marks.get(edge);
    if (mark && path.chosen.kind === "column") {
      add(edge, markClasses(mark), [edge.from, edge.to]);
    } else if (heights.has(edge.to) && edge.relation !== "indirect") {
      add(edge, markClasses(mark), [edge.from, edge.to]);
    }
  }
  // Datasets that no such wire joins are joined as wholes.
  for (const edge of drawn.sort((a, b) => a.strength - b.strength)) {
    const [mark, partners] = [path.marks.get(edge), joined.get(edge.from.home)];
    const isIndirect = edge.relation === "indirect";
    if (mark ? !partners.get(edge.to.home) : !partners.has(edge.to.home) && (withIndirect || !isIndirect)) {
      add(edge, markClasses(mark), [edge.from.home, heights.has(edge.to) && mark ? edge.to : edge.to.home]);
    }
  }
  const wires = document.getElementById("wires");
  const paths = [...routes].map(([classes, parts]) => {
    const made = document.createElementNS(wires.namespaceURI, "path");
    made.setAttribute("class", classes);
    made.setAttribute("d", [...parts].join(""));
    return made;
  });
  wires.replaceChildren(...paths);
}

function draw(path, withIndirect) {
  const heights = new Map();
  const cards = [...layout.boxes].map(([dataset, box]) => {
    const columns = box.places ? columnsShown(dataset, box.places, path) : [];
    const top = box.y + headHeight(dataset) + CARD.padding;
    columns.forEach((column, row) => heights.set(column, top + (row + 0.5) * CARD.row));
    return card(dataset, box, columns, path);
  });
  document.getElementById("cards").replaceChildren(element("div", "", cards));
  drawWires(path, heights, withIndirect);
  world.classList.toggle("tracing", Boolean(path.chosen));
}

function moveView(change) {
  Object.assign(view, change);
  world.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function centerOn(x, y, scale) {
  moveView({ scale, x: viewport.clientWidth / 2 - x * scale, y: viewport.clientHeight / 2 - y * scale });
}

function fit(leastScale) {
  const boxes = [...layout.boxes.values()];
  if (!boxes.length) return;
  const [left, top] = ["x", "y"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  const bottom = Math.max(...boxes.map((box) => box.y + box.height));
  const scale = Math.min((viewport.clientWidth - 48) / (right - left), (viewport.clientHeight - 84) / (bottom - top), 1.1);
  centerOn((left + right) / 2, (top + bottom) / 2 + 18 / scale, scale);
  if (scale < leastScale) {
    // From the left, as one reads, and at the height where most cards are.
    const middle = boxes.map((box) => box.y).sort((a, b) => a - b)[boxes.length >> 1];
    centerOn((left + right) / 2, middle, leastScale);
    moveView({ x: Math.max(view.x, 24 - left * leastScale) });
  }
}

/** Moves only if the dataset is out of sight or too small to read. */
function reveal(dataset) {
  const box = layout.boxes.get(dataset);
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  const [left, top] = [view.x + x * view.scale, view.y + y * view.scale];
  const isInSight = left > 0 && top > 0 && left < viewport.clientWidth && top < viewport.clientHeight;
  if (!isInSight || view.scale < READABLE_SCALE) centerOn(x, y, Math.max(view.scale, 0.8));
}

function zoom(factor, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const scale = Math.min(Math.max(view.scale * factor, 0.02), 2.5);
  const ratio = scale / view.scale;
  moveView({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
}

viewport.addEventListener("wheel", (event) => {
  event.preventDefault();
  const { left, top } = viewport.getBoundingClientRect();
  // A pinch comes as small steps with the control key down.
  zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 500)), event.clientX - left, event.clientY - top);
});

let drag;
viewport.addEventListener("pointerdown", ({ clientX, clientY }) => {
  drag = { clientX, clientY, x: view.x, y: view.y, hasMoved: false };
});
viewport.addEventListener("pointermove", (event) => {
  if (!drag || !event.buttons) return;
  const [dx, dy] = [event.clientX - drag.clientX, event.clientY - drag.clientY];
  drag.hasMoved ||= Math.hypot(dx, dy) > 4;
  if (!drag.hasMoved) return;
  viewport.setPointerCapture(event.pointerId);
  moveView({ x: drag.x + dx, y: drag.y + dy });
});
viewport.addEventListener("click", (event) => {
  if (!drag?.hasMoved && !event.target.closest("button, .card, #legend")) select(undefined);
});

