// What is chosen, and the controls that change it.

// With more datasets than this, cards are folded, and a path is too spread out to follow among them.
const MANY_DATASETS = 24;
const MATCHES_SHOWN = 50;

const [search, matches, indirect, onlyPath] = ["search", "matches", "indirect", "only-path"].map((id) =>
  document.getElementById(id),
);

let chosen;
let showsAll = false;

function select(thing) {
  chosen = thing;
  const path = pathOf(chosen, indirect.checked);
  if (onlyPath.checked && path.datasets.size) {
    const isOnPath = (column) => column === chosen || path.marks.has(column);
    const onPath = (dataset) => Math.min(dataset.columns.filter(isOnPath).length, PLACES_ON_PATH);
    layOut([...path.datasets], chosen.kind === "column" ? onPath : placesAmong(path.datasets.size, chosen));
    showsAll = false;
    fit(0);
  } else if (!showsAll) {
    showAll();
  }
  draw(path, indirect.checked);
  showPanel(path);
  const home = chosen?.home ?? [...path.datasets].at(-1);
  if (home) reveal(home);
  matches.hidden = true;
  window.history.replaceState(null, "", `#${encodeURIComponent(chosen?.label.toWellFormed() ?? "")}`);
}

function placesAmong(count, open) {
  return (dataset) => (count > MANY_DATASETS && dataset !== open ? null : Math.min(dataset.columns.length, PLACES));
}

let wholeLayout;
function showAll() {
  if (!wholeLayout) layOut(datasets, placesAmong(datasets.length));
  layout = wholeLayout ??= layout;
  showsAll = true;
  fit(READABLE_SCALE);
}

/** Each word must be in a thing's full name. Those whose own name is the last word come first. */
function showMatches() {
  const words = search.value.toLowerCase().split(/[\s:]+/).filter(Boolean);
  const last = words.at(-1);
  const fits = ({ title, label }) => title.toLowerCase().includes(last) && words.every((word) => label.toLowerCase().includes(word));
  const isAt = (thing) => thing.kind === "dataset" && words.every((word) => thing.label.toLowerCase().includes(word));
  const found = last ? everything.filter((thing) => fits(thing) || isAt(thing)) : [];
  found.sort((a, b) => (b.title.toLowerCase() === last) - (a.title.toLowerCase() === last));
  const place = (thing) => (thing.kind === "column" ? thing.home.label : thing.folder);
  const rows = found.slice(0, MATCHES_SHOWN).map((thing) => item(thing, place(thing), badge(thing.kind, "")));
  const note = found.length ? found.length > rows.length && `and ${found.length - rows.length} more` : "Nothing matches";
  matches.replaceChildren(element("div", "", rows, note && element("div", "item note", note)));
  matches.hidden = !last;
}

function selectFromAddress() {
  const label = new URLSearchParams(`label=${location.hash.slice(1)}`).get("label") || data.selected;
  select(everything.find((thing) => thing.label === label));
}

search.addEventListener("input", showMatches);
search.addEventListener("focus", showMatches);
document.getElementById("finder").addEventListener("keydown", (event) => {
  const buttons = [...matches.querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    (buttons[buttons.indexOf(document.activeElement) + step] ?? search).focus();
  } else if (event.key === "Enter" && event.target === search) {
    buttons[0]?.click();
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("[type=search]")) {
    event.preventDefault();
    search.select();
  } else if (event.key === "Escape") {
    matches.hidden ? select(undefined) : (matches.hidden = true);
  }
});
document.addEventListener("pointerdown", (event) => {
  if (!event.target.closest("#finder")) matches.hidden = true;
});
indirect.addEventListener("change", () => select(chosen));
onlyPath.addEventListener("change", () => select(chosen));
document.getElementById("zoom-in").addEventListener("click", () => zoom(1.3));
document.getElementById("zoom-out").addEventListener("click", () => zoom(1 / 1.3));
document.getElementById("fit").addEventListener("click", () => fit(0));
window.addEventListener("hashchange", selectFromAddress);

const columnCount = everything.length - datasets.length - jobs.length;
const totals = [counted(jobs.length, "job"), counted(datasets.length, "dataset"), counted(columnCount, "column")];
document.getElementById("totals").textContent = totals.join(" · ");
onlyPath.checked = datasets.length > MANY_DATASETS;
selectFromAddress();
