"use strict";
// Progressive enhancement: this script only adds sorting, filters and the record dialog.
const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const dialog = document.querySelector("dialog");

function wrapInButton(cell, onClick) {
  const button = Object.assign(document.createElement("button"), { type: "button", tabIndex: -1 });
  button.append(...cell.childNodes);
  cell.append(button);
  button.addEventListener("click", onClick);
}

function openRecordDialog(key) {
  const content = document.getElementById(`pair-${key}`).content.cloneNode(true);
  dialog.querySelector("article").replaceChildren(content);
  dialog.showModal();
  dialog.scrollTop = 0;
}

// The first click sorts best first. Cells without a value are last in both directions.
function sortByColumn(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (firstRow, secondRow) => {
    const [a, b] = [firstRow, secondRow].map((row) => row.cells[heading.cellIndex]);
    if (!heading.cellIndex) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [a.dataset.order, b.dataset.order];
    return x && y ? sign * (x - y) : !x - !y;
  };
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
}

// Roving tabindex: a table is a single tab stop, and the arrow keys move the focus within it.
function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const start = event.target.closest("td, th");
  if (!step || !start) return;
  const { rows } = start.closest("table");
  let [row, column] = [start.parentElement.rowIndex, start.cellIndex];
  for (let cell; (cell = rows[(row += step[0])]?.cells[(column += step[1])]); ) {
    const button = cell.querySelector("button");
    if (button && !cell.closest("[hidden]")) {
      event.preventDefault();
      return button.focus();
    }
  }
}

function setTabStop(table, button) {
  for (const other of queryAll("button[tabindex='0']", table)) other.tabIndex = -1;
  button.tabIndex = 0;
}

function activateView(view) {
  const table = view.querySelector("table");
  view.removeAttribute("tabindex");
  for (const heading of queryAll("thead th", table)) wrapInButton(heading, () => sortByColumn(table, heading));
  for (const cell of queryAll("td[data-pair]", table)) wrapInButton(cell, () => openRecordDialog(cell.dataset.pair));
  table.addEventListener("keydown", moveFocus);
  table.addEventListener("focusin", (event) => setTabStop(table, event.target));
}

function createMatcher(input) {
  const words = input.value.toLowerCase().split(",").map((word) => word.trim()).filter(Boolean);
  return (name) => !words.length || words.some((word) => name.toLowerCase().includes(word));
}

function showView(section) {
  const views = queryAll(".view", section);
  const { selectedIndex } = section.querySelector(".measure");
  const view = views[selectedIndex];
  queryAll(".view-legend", section).forEach((legend, index) => (legend.hidden = index !== selectedIndex));
  for (const other of views) other.hidden = other !== view;
  if (!view.querySelector("button")) activateView(view);
  const table = view.querySelector("table");
  const [isModel, isDataset] = queryAll("input", section).map(createMatcher);
  const hidden = queryAll("thead th", table).map(({ dataset }) => "dataset" in dataset && !isDataset(dataset.dataset));
  for (const row of table.rows) {
    row.hidden = row.rowIndex > 0 && !isModel(row.cells[0].textContent);
    hidden.forEach((isHidden, column) => (row.cells[column].hidden = isHidden));
  }
  setTabStop(table, table.querySelector("button"));
  const isEmpty = !table.querySelector("tbody tr:not([hidden])") || !table.querySelector("[data-dataset]:not([hidden])");
  const isFiltered = table.querySelector("[hidden]");
  section.querySelector("output").value = isEmpty ? "Nothing matches." : isFiltered ? "Ranks and marks are those of the whole table." : "";
}

for (const section of queryAll("section.table")) {
  const [controls, figureControls] = queryAll(".controls", section);
  controls.hidden = section.querySelector(".hint").hidden = false;
  controls.addEventListener("input", () => showView(section));
  showView(section);

  const tradeOffs = queryAll(".trade-off", section);
  const subject = section.querySelector(".subject");
  const showTradeOff = () => tradeOffs.forEach((figures, index) => (figures.hidden = index !== subject.selectedIndex));
  subject.append(...tradeOffs.map((figures) => new Option(figures.dataset.subject)));
  subject.addEventListener("input", showTradeOff);
  figureControls.hidden = tradeOffs.length < 2;
  showTradeOff();
}

dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});
