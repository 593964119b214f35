// After each edit: a preview at once, then the exact result, then the fit of any dropped models.

import { drawResults, setResultState, showView, showFit, currentView, initResults } from "./answer.js";
import { $, saveAs } from "./dom.js";
import { addImported, markInvalidCells, initEditor } from "./editor.js";
import { callService, fetchFile, ServiceError, setToken } from "./service.js";
import { getActiveModels, stored, restoreState, saveStored, saveInputs, buildAnalysisRequest } from "./state.js";

const PREVIEW_DEBOUNCE_MS = 50, EXACT_DEBOUNCE_MS = 400; // Milliseconds without an edit
const ADVICE_BY_STATUS = {
  0: "Check that nsray serve is still running, and try again. What you entered is kept.",
  401: "Enter the NSRAY_TOKEN that this service was started with; whoever runs it has it.",
  403: "Open this page as localhost, or start the service with NSRAY_TOKEN.",
  413: "Thin or gzip large files, use fewer, or give them to the nsray command.",
  422: "Change the sources or the prior, and the page will ask again.",
  429: "Others are using it. Try again in a moment.",
};

let abortController = new AbortController(), setup;
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function showStatus(text, done) {
  $("status").textContent = text;
  $("progress").hidden = done === undefined;
  if (done) $("progress").value = done;
  else $("progress").removeAttribute("value");
}

/** Shows an error with advice, and a control that calls `retry`. */
function showError(error, retry, advice = ADVICE_BY_STATUS[error.status] ?? "Try again; the service's log may say more.") {
  if (error.name === "AbortError") return;
  if (!(error instanceof ServiceError)) throw error;
  const needsToken = error.status === 401;
  const tokenMessage = sessionStorage.getItem("token") ? "That token was refused." : "This service needs a token.";
  $("trouble-what").textContent = needsToken ? tokenMessage : error.message;
  $("trouble-next").textContent = advice;
  $("trouble").hidden = false;
  $("token-form").hidden = !needsToken;
  $("retry").hidden = [401, 403, 413, 422].includes(error.status);
  $("retry").onclick = $("token-form").onsubmit = (event) => {
    event.preventDefault();
    if (needsToken) setToken($("token").value);
    $("trouble").hidden = true;
    retry();
  };
  if (needsToken) $("token").focus();
}

function handleChange(storedChanged) {
  refresh();
  saveInputs();
  if (storedChanged) persistStored();
}

function persistStored() {
  drawResults();
  saveStored().catch(() => ($("notes").textContent += "\nThis browser stores no files, so a reload will lose them."));
}

async function refresh() {
  abortController.abort(); // The service then cancels that job too.
  const { signal } = (abortController = new AbortController());
  const buildProgressOptions = (statusText) => ({ signal, onProgress: ({ stage, done }) => showStatus(`${statusText} ${stage}…`, done) });
  setResultState("stale");
  showFit(null);
  try {
    await sleep(PREVIEW_DEBOUNCE_MS);
    const analysis = buildAnalysisRequest();
    let view = await callService("preview", analysis, { signal });
    $("trouble").hidden = true;
    markInvalidCells(view.bad_cells ?? []);
    if (view.bad_cells) {
      drawResults();
      return showStatus("Correct the marked cell, or switch its row off.");
    }
    showView(view);
    if (!view.exact) {
      const statusText = view.bands ? `Preview: ${view.brief}.` : "There is no preview for these sources and settings.";
      showStatus(`${statusText} The exact result follows…`, 0);
      await sleep(EXACT_DEBOUNCE_MS);
      showView((view = await callService("result", analysis, buildProgressOptions(statusText))));
    }
    if (getActiveModels().length) {
      const models = getActiveModels().map(({ name, label, files }) => ({ name, label, files }));
      showFit(await callService("fit", { sheet: analysis, models }, buildProgressOptions("The posterior is exact.")));
    }
    showStatus(`Exact: ${view.brief}, from ${view.label}.`);
  } catch (error) {
    showError(error, refresh);
    if (signal.aborted) return;
    // A preview must not remain current for input that the exact sampler rejects.
    if (error.status === 422 && $("answer").dataset.state === "preview") setResultState("stale", true);
    showStatus("No new result.");
    drawResults();
  }
}

async function importFrom(route, body) {
  const imported = await callService(route, body);
  if (stored.models.length + (imported.models?.length ?? 0) > setup.most_models) {
    throw new ServiceError(422, `The page takes ${setup.most_models} equations of state; remove some first.`);
  }
  $("notes").textContent = imported.notes.join("\n");
  addImported(imported);
}

async function addFiles(files) {
  const form = new FormData();
  for (const file of files) form.append("files", file);
  $("notes").textContent = `Reading ${files.map((file) => file.name).join(", ")}…`;
  await importFrom("drop", form).catch((error) => {
    $("notes").textContent = "";
    const advice = error.status === 422 ? "Nothing was added. Correct the file, and drop it again." : undefined;
    showError(error, () => addFiles(files), advice);
  });
}

async function addPasted(text) {
  try {
    await importFrom("paste", { text });
    $("pasted").value = $("paste-problem").textContent = "";
    $("paste-dialog").close();
  } catch (error) {
    [$("pasted").value, $("paste-problem").textContent] = [text, error.message];
    $("paste-dialog").showModal();
  }
}

async function downloadFile(route, body) {
  $("taken").textContent = "Preparing the file…";
  try {
    const [name, blob] = await fetchFile(route, body);
    saveAs(name, blob);
    $("taken").textContent = `Downloaded ${name}.`;
  } catch (error) {
    $("taken").textContent = "";
    showError(error, () => downloadFile(route, body));
  }
}

async function copyLink() {
  saveInputs();
  const caveat = stored.fitted.length + stored.models.length ? " It does not hold your dropped files." : "";
  try {
    await navigator.clipboard.writeText(location.href);
    $("taken").textContent = `Copied a link to these stars and settings.${caveat}`;
  } catch {
    $("taken").textContent = `Copy this page's address: it holds these stars and settings.${caveat}`;
  }
}

function addEventHandlers() {
  $("choose").onclick = () => $("files").click();
  $("files").onchange = () => {
    addFiles([...$("files").files]);
    $("files").value = "";
  };
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type === "drop") addFiles([...event.dataTransfer.files]);
  };
  $("paste").onclick = () => $("paste-dialog").showModal();
  $("paste-add").onclick = () => addPasted($("pasted").value);
  $("paste-cancel").onclick = () => $("paste-dialog").close();
  document.onpaste = (event) => {
    const text = event.clipboardData.getData("text");
    const isSingleCell = event.target.matches("input") && !/[\t\n]/.test(text.trim());
    if (isSingleCell || $("paste-dialog").open || !text.trim()) return;
    event.preventDefault();
    addPasted(text);
  };
  $("keep").onclick = $("forget").onclick = ({ target }) => {
    const { label, headline, outlines } = currentView;
    stored.kept = target === $("keep") ? { label, headline, outlines } : null;
    persistStored();
    saveInputs();
  };
  for (const button of document.querySelectorAll("[data-download]")) {
    button.onclick = () => downloadFile("download", { sheet: buildAnalysisRequest(), file: button.dataset.download });
  }
  $("stars-file").onclick = () => downloadFile("stars", buildAnalysisRequest());
  $("command-file").onclick = () => saveAs("remake.sh", new Blob([`${currentView.command}\n`]));
  $("link").onclick = copyLink;
  // The URL fragment holds the state, so these links must not change it.
  for (const link of document.querySelectorAll("[data-jump]")) {
    link.onclick = (event) => {
      event.preventDefault();
      document.querySelector(link.hash).scrollIntoView();
      document.querySelector(link.hash).focus({ preventScroll: true });
    };
  }
  window.onhashchange = () => location.reload();
}

async function start() {
  try {
    setup = await callService("setup");
  } catch (error) {
    showStatus("Not connected.");
    return showError(error, start);
  }
  $("notes").textContent = await restoreState(setup);
  initEditor(setup, handleChange);
  initResults(setup);
  addEventHandlers();
  document.querySelector("main").hidden = false;
  refresh();
}

start();
