// The page's state. Typed inputs are in the URL fragment, so a link restores them.
// Dropped files and the kept result are too large for that, and are stored in IndexedDB, by tab.

const RETENTION_DAYS = 30;

export const inputs = { off: [], rows: [], prior: "agnostic", seed: 0, pqcd: false };
export const stored = { fitted: [], models: [], kept: null };

const tab = history.state?.tab ?? `${Date.now()} ${Math.random()}`;
const isEnabled = (source) => source.on;

/** The rows that are enabled and hold more than a name. */
export const getActiveRows = () =>
  inputs.rows.filter(({ on, cells }) => on && Object.keys(cells).some((key) => key !== "name" && cells[key].trim()));

export const getActiveModels = () => stored.models.filter(isEnabled);

/** The body of an analysis request. */
export function buildAnalysisRequest() {
  const { off, prior, seed, pqcd } = inputs;
  const rows = getActiveRows().map((row) => row.cells);
  return { without: off, rows, fitted: stored.fitted.filter(isEnabled).map((source) => source.record), prior, seed, pqcd };
}

export function saveInputs() {
  history.replaceState({ tab }, "", `#${encodeURIComponent(JSON.stringify({ version: 1, ...inputs }))}`);
}

export const saveStored = () => runTransaction((store) => store.put(stored, tab));

/** Restores the state. Returns a message if the URL fragment is invalid, or else "". */
export async function restoreState(setup) {
  const expired = IDBKeyRange.upperBound(String(Date.now() - RETENTION_DAYS * 86_400_000));
  const saved = await runTransaction((store) => store.get(tab)).catch(() => ({}));
  Object.assign(stored, saved);
  runTransaction((store) => store.delete(expired)).catch(() => {});
  try {
    if (location.hash) Object.assign(inputs, validateInputs(JSON.parse(decodeURIComponent(location.hash.slice(1))), setup));
    return "";
  } catch {
    return "This link is damaged or cut short, so the page starts from data-2025.";
  }
}

function validateInputs({ version, off, rows, prior, seed, pqcd }, setup) {
  const isCell = ([key, text]) =>
    typeof text === "string" && (key === "name" || Object.hasOwn(setup.quantities, key.replace(/_error$/, "")));
  const valid =
    version === 1 &&
    off.every((name) => setup.shipped.some((source) => source.name === name)) &&
    rows.every((row) => Object.entries(row.cells).every(isCell)) &&
    Object.hasOwn(setup.priors, prior) &&
    Number.isSafeInteger(seed);
  if (!valid) throw new TypeError();
  return { off, rows, prior, seed, pqcd: Boolean(pqcd) };
}

function runTransaction(action) {
  return new Promise((resolve, reject) => {
    const openRequest = indexedDB.open("nsray");
    openRequest.onupgradeneeded = () => openRequest.result.createObjectStore("tabs");
    openRequest.onerror = reject;
    openRequest.onsuccess = () => {
      const transaction = openRequest.result.transaction("tabs", "readwrite");
      const request = action(transaction.objectStore("tabs"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = reject;
    };
  });
}
