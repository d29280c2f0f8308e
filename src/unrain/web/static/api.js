// The client of the server's HTTP API. Aborting a request's signal cancels its run.

async function sendRequest(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `HTTP status ${response.status}`);
}

export async function fetchConfig() {
  return (await sendRequest("api/config")).json();
}

export async function uploadFile(file, signal) {
  const url = `api/uploads/${encodeURIComponent(file.name)}`;
  return (await sendRequest(url, { method: "PUT", body: file, signal })).json();
}

/** Returns the result's summary. `query` holds the settings; `onProgress` receives each report. */
export async function runUpload(uploadId, query, signal, onProgress) {
  const url = `api/uploads/${uploadId}/run?${query}`;
  const response = await sendRequest(url, { method: "POST", signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let buffer = "", chunk; !(chunk = await reader.read()).done; ) {
    const lines = (buffer + chunk.value).split("\n");
    buffer = lines.pop();
    for (const { progress, result, error } of lines.map((line) => JSON.parse(line))) {
      if (error) throw new Error(error);
      if (result) return result;
      onProgress(progress);
    }
  }
  throw new Error("The server closed the connection.");
}

/** Returns the image at `url` as an ImageBitmap. */
export async function fetchBitmap(url, signal) {
  return createImageBitmap(await (await sendRequest(url, { signal })).blob());
}

/** Deletes an upload or a result. After a failure it still expires, so errors are ignored. */
export function deleteFiles(id) {
  if (id) fetch(`api/files/${id}`, { method: "DELETE", keepalive: true }).catch(() => {});
}
