// Renders the views that the service builds. Nothing is computed here.

import { $, fillTable, createElement } from "./dom.js";
import { getActiveModels, stored } from "./state.js";

const BADGES = { exact: "Exact", preview: "Neural preview", stale: "Out of date" };
const MODEL_COLORS = ["#E69F00", "#332288", "#CC79A7", "#117733", "#56B4E9", "#882255", "#999933", "#000000"];
const BUTTONS = [["toImage", "zoom2d", "pan2d", "zoomOut2d", "resetScale2d"]];
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: BUTTONS, toImageButtonOptions: { format: "svg" } };

/** The latest value of each field, since a preview lacks some. */
export const currentView = { headline: {}, bands: {}, sources: [] };
let layouts;

export function initResults(setup) {
  layouts = setup.layouts;
  // On a phone, a drag scrolls the page.
  if (matchMedia("(pointer: coarse)").matches) for (const layout of Object.values(layouts)) layout.dragmode = false;
}

export function showView(view) {
  Object.assign(currentView, view);
  setResultState(view.exact ? "exact" : view.bands ? "preview" : "stale", true);
  for (const id of ["caption", "detector", "command"]) $(id).textContent = view[id];
  if (view.bands) {
    $("sentences").replaceChildren(...view.sentences.map((sentence) => createElement("p", {}, sentence)));
    fillTable($("table"), view.table);
  }
  drawResults();
}

/** `state` is the posterior's; `sourcesKnown` says whether the rest is up to date. */
export function setResultState(state, sourcesKnown = false) {
  $("answer").dataset.state = state;
  $("badge").textContent = BADGES[state];
  for (const id of ["detector", "command"]) $(id).classList.toggle("outdated", !sourcesKnown);
  for (const element of document.querySelectorAll("[data-needs-result]")) element.disabled = state !== "exact";
  for (const element of document.querySelectorAll("[data-needs-sources]")) element.disabled = !sourcesKnown;
}

export function showFit(fit) {
  $("fit").hidden = !getActiveModels().length;
  $("fit").classList.toggle("outdated", !fit);
  if (!fit) return;
  fillTable($("fit-table"), fit.table);
  $("fit-notes").textContent = fit.notes.join(" ");
}

export function drawResults() {
  const { kept } = stored;
  for (const tile of $("headline").children) {
    const [value, interval] = currentView.headline[tile.dataset.key] ?? ["–", ""];
    const [keptValue, keptInterval] = kept?.headline[tile.dataset.key] ?? [];
    const keptElements = keptValue ? [createElement("small", {}, `Kept: ${keptValue}${keptInterval && ` (${keptInterval})`}`)] : [];
    tile.replaceChildren(tile.firstChild, createElement("b", {}, value), " ", createElement("em", {}, interval), ...keptElements);
  }
  $("kept-label").textContent = kept ? `Kept, and dotted: ${kept.label}.` : "";
  $("forget").hidden = !kept;
  for (const chart of Object.keys(layouts)) drawChart(chart);
}

function drawChart(chart) {
  const opacity = $("answer").dataset.state === "stale" ? 0.3 : 1;
  const models = getActiveModels().flatMap((model) => {
    const color = MODEL_COLORS[stored.models.indexOf(model) % MODEL_COLORS.length];
    return model.traces[chart].map((trace) => ({ ...trace, line: { ...trace.line, color }, legend_text: model.label }));
  });
  const traces = [
    ...(currentView.bands[chart] ?? []).map((trace) => ({ ...trace, opacity })),
    ...(chart === "radius" ? currentView.sources : []),
    ...(stored.kept?.outlines[chart] ?? []),
    ...models,
  ];
  const layout = structuredClone(layouts[chart]);
  if (chart === "radius") $("legend").replaceChildren(...traces.filter((trace) => trace.legend_text).map(createLegendEntry));
  if (chart === "radius" && currentView.frame) {
    [layout.xaxis.range, layout.yaxis.range] = [[...currentView.frame.radius], [...currentView.frame.mass]];
  }
  Plotly.react($(chart), structuredClone(traces), layout, CONFIG);
}

function createLegendEntry({ legend_text, fillcolor, line }) {
  const swatch = createElement("span", { className: fillcolor ? "area" : (line.dash ?? "solid") });
  swatch.style.color = fillcolor ?? line.color;
  return createElement("li", {}, swatch, legend_text);
}
