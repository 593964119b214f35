// The editor of sources and settings. Every edit updates the state, then calls `handleChange`.

import { $, createElement } from "./dom.js";
import { getActiveRows, stored, inputs } from "./state.js";

const cards = new WeakMap(); // The element of each typed row
let setup, handleChange;

/** `onChange(true)` means that the stored files changed too. */
export function initEditor(serviceSetup, onChange) {
  [setup, handleChange] = [serviceSetup, onChange];
  $("shipped").replaceChildren(...setup.shipped.map(createShippedItem));
  $("rows").replaceChildren(...inputs.rows.map(createRowCard));
  showStored();
  $("add-star").onclick = () => addBlankRow("Star", "mass", "radius");
  $("add-merger").onclick = () => addBlankRow("Merger", "chirp_mass", "lambda_tilde");

  $("prior").replaceChildren(...Object.keys(setup.priors).map((name) => createElement("option", {}, name)));
  [$("prior").value, $("seed").value, $("pqcd").checked] = [inputs.prior, inputs.seed, inputs.pqcd];
  $("prior-about").textContent = setup.priors[inputs.prior];
  $("prior").oninput = $("pqcd").oninput = $("seed").oninput = () => {
    Object.assign(inputs, { prior: $("prior").value, pqcd: $("pqcd").checked });
    if ($("seed").validity.valid) inputs.seed = $("seed").valueAsNumber;
    $("prior-about").textContent = setup.priors[inputs.prior];
    handleChange();
  };
  $("seed").onblur = () => ($("seed").value = inputs.seed);
}

/** Adds what the service imported from pasted text or dropped files. */
export function addImported({ rows = [], fitted = [], models = [] }) {
  rows.forEach(addRow);
  stored.fitted.push(...fitted.map((source) => ({ ...source, on: true })));
  for (const model of models) {
    const isLabelUsed = (name) => stored.models.some((other) => other.label === name);
    let label = model.name;
    for (let number = 2; isLabelUsed(label); number++) label = `${model.name} (${number})`;
    stored.models.push({ ...model, label, on: true });
  }
  showStored();
  handleChange(true);
}

export function markInvalidCells(invalidCells) {
  for (const input of $("rows").querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  for (const problem of $("rows").querySelectorAll(".problem")) problem.textContent = "";
  const rows = getActiveRows();
  for (const { row, column, message } of invalidCells) {
    const card = cards.get(rows[row]);
    const input = card.querySelector(`[data-column=${column}]`) ?? card.querySelector("[data-column]");
    const problem = Object.assign(card.querySelector(".problem"), { id: `problem-${row}`, textContent: message });
    input.ariaInvalid = "true";
    input.setAttribute("aria-describedby", problem.id);
  }
}

function createShippedItem({ name, about, cited }) {
  const oninput = ({ target }) => {
    inputs.off = [...inputs.off.filter((other) => other !== name), ...(target.checked ? [] : [name])].sort();
    handleChange();
  };
  const checkbox = createElement("input", { type: "checkbox", checked: !inputs.off.includes(name), oninput });
  return createElement("li", {}, createElement("label", { title: about }, checkbox, name, createElement("small", {}, cited)));
}

function showStored() {
  for (const list of ["fitted", "models"]) {
    $(list).replaceChildren(...stored[list].map((source) => createStoredCard(source, stored[list])));
  }
  $("models-heading").hidden = !stored.models.length;
}

function createStoredCard(source, list) {
  const name = source.label ?? source.name;
  const line = createElement("div", { className: "line" }, createElement("label", {}, createToggle(source, name, true), createElement("b", {}, name)));
  line.append(createRemoveButton(source, list, name, showStored));
  return createElement("li", { className: "card" }, line, createElement("p", { className: "remark" }, source.about));
}

function addBlankRow(kind, ...quantities) {
  let number = 1;
  while (inputs.rows.some((row) => row.cells.name === `${kind} ${number}`)) number++;
  const card = addRow({ name: `${kind} ${number}`, ...Object.fromEntries(quantities.map((key) => [key, ""])) });
  card.querySelector(".quantity input").focus();
  handleChange();
}

function addRow(cells) {
  inputs.rows.push({ on: true, cells });
  return $("rows").appendChild(createRowCard(inputs.rows.at(-1)));
}

function createRowCard(row) {
  const visibleKeys = Object.keys(setup.quantities).filter((key) => key in row.cells || `${key}_error` in row.cells);
  const hiddenKeys = Object.keys(setup.quantities).filter((key) => !visibleKeys.includes(key));
  const quantitySelect = createElement("select", { "aria-label": "Add a quantity" }, createElement("option", { value: "" }, "more"));
  quantitySelect.append(...hiddenKeys.map((key) => createElement("option", { value: key }, setup.quantities[key].name)));
  quantitySelect.onchange = () => {
    row.cells[quantitySelect.value] = "";
    card.replaceWith(createRowCard(row));
    cards.get(row).querySelector(`[data-column=${quantitySelect.value}]`).focus();
    handleChange();
  };
  const remove = createRemoveButton(row, inputs.rows, "this row", () => card.remove());
  const card = createElement(
    "li",
    { className: "card" },
    createElement("div", { className: "line" }, createToggle(row, "this row"), createCellInput(row, "name", "Name"), quantitySelect, remove),
    ...visibleKeys.map((key) => createQuantityLine(row, key)),
    createElement("p", { className: "problem" }),
  );
  cards.set(row, card);
  return card;
}

function createQuantityLine(row, key) {
  const { symbol, unit, name, has_error } = setup.quantities[key];
  const error = has_error ? ["±", createCellInput(row, `${key}_error`, `${name} error`)] : [];
  const parts = [createElement("i", {}, symbol), createCellInput(row, key, name), ...error, createElement("small", {}, unit)];
  return createElement("div", { className: "quantity", title: name }, ...parts);
}

function createCellInput(row, column, label) {
  const oninput = ({ target }) => {
    row.cells[column] = target.value;
    handleChange();
  };
  const attributes = { maxLength: 200, spellcheck: false, autocomplete: "off", "aria-label": label, "data-column": column };
  return createElement("input", { value: row.cells[column] ?? "", oninput, ...attributes });
}

function createToggle(source, name, isStored = false) {
  const oninput = ({ target }) => {
    source.on = target.checked;
    handleChange(isStored);
  };
  return createElement("input", { type: "checkbox", checked: source.on, oninput, "aria-label": `Use ${name}` });
}

function createRemoveButton(source, list, name, redraw) {
  const onclick = () => {
    list.splice(list.indexOf(source), 1);
    redraw();
    $("add-star").focus({ preventScroll: true });
    handleChange(list !== inputs.rows);
  };
  return createElement("button", { className: "remove", onclick, "aria-label": `Remove ${name}` }, "×");
}
