// Calls to the service. Each returns its result or throws a ServiceError, or an AbortError if aborted.

export class ServiceError extends Error {
  /** `status` is the HTTP status, or 0 if the connection was lost. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const setToken = (token) => sessionStorage.setItem("token", token.trim());

export async function callService(route, body, { signal, onProgress } = {}) {
  const result = await translateErrors(signal, async () => {
    const response = await sendRequest(route, body, signal, onProgress ? "application/x-ndjson" : "application/json");
    return onProgress ? readEventStream(response, signal, onProgress) : response.json();
  });
  signal?.throwIfAborted(); // A late response never overwrites a newer one.
  return result;
}

export const fetchFile = (route, body) =>
  translateErrors(null, async () => {
    const response = await sendRequest(route, body, null, "*/*");
    return [response.headers.get("Content-Disposition").split('"')[1], await response.blob()];
  });

async function translateErrors(signal, call) {
  try {
    return await call();
  } catch (error) {
    signal?.throwIfAborted();
    throw error instanceof ServiceError ? error : new ServiceError(0, "The connection to the service was lost.");
  }
}

async function sendRequest(route, body, signal, accept) {
  const headers = { Accept: accept };
  const token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${token}`;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(`v1/page/${route}`, { method: body ? "POST" : "GET", headers, body, signal });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new ServiceError(response.status, detail ?? `The service answered with the status ${response.status}.`);
}

async function readEventStream(response, signal, onProgress) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    signal?.throwIfAborted();
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.status === 200) return event.answer;
      if (event.status) throw new ServiceError(event.status, event.answer.detail);
      onProgress(event);
    }
  }
  throw new Error("The answer was cut short.");
}
