// The list of files, the settings, and the run that applies the settings to each file in turn.

import { deleteFiles, fetchConfig, runUpload, uploadFile } from "./api.js";
import { clearViewer, showUpload } from "./viewer.js";

const DEBOUNCE_MILLISECONDS = 300; // joins repeated key presses into one run
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const config = await fetchConfig();

// Each item is { file, state, button, upload?, progress?, result?, error? }.
// `state` is "waiting", "uploading", "running", "done", "failed" or "canceled".
let items = [];
let selectedItem = null;
let controller = new AbortController(); // of the current run
let viewerKey = null; // identifies what the viewer shows

const getQuery = () => new URLSearchParams(new FormData(ui.settings)).toString();
const isPending = (item) => ["waiting", "uploading", "running"].includes(item.state);

function replaceFiles(files) {
  if (!files.length) return;
  deleteAllFiles();
  ui.stage.style.minHeight = "";
  items = [...files].map((file) => {
    const item = { file, state: "waiting", button: document.createElement("button") };
    item.button.append(document.createElement("span"), document.createElement("small"));
    item.button.firstChild.textContent = item.button.title = file.name;
    item.button.onclick = () => {
      selectedItem = item;
      render();
    };
    return item;
  });
  ui.files.replaceChildren(
    ...items.map(({ button }) => {
      const row = document.createElement("li");
      row.append(button);
      return row;
    }),
  );
  selectedItem = items[0];
  startRun();
}

function deleteAllFiles() {
  controller.abort();
  for (const { upload, result } of items) [upload?.id, result?.id].forEach(deleteFiles);
}

/** Cancels the run and discards all results, so that none outlives the settings that made it. */
function invalidateResults() {
  controller.abort();
  for (const item of items) {
    deleteFiles(item.result?.id);
    Object.assign(item, { state: "waiting", result: null, error: null });
  }
  // On a phone the settings are below the viewer, and must not move during a drag.
  ui.stage.style.minHeight = `${ui.stage.offsetHeight}px`;
  viewerKey = null;
  clearViewer();
  render({ withViewer: false });
}

/** After `delay` milliseconds, runs every item that has no result, the selected one first. */
async function startRun(delay = 0) {
  controller.abort();
  const { signal } = (controller = new AbortController());
  if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
  if (signal.aborted || !selectedItem) return;
  const queue = [...new Set([selectedItem, ...items])].filter((item) => !item.result);
  for (const item of queue) Object.assign(item, { state: "waiting", error: null });
  for (const item of queue) {
    const update = (changes) => {
      if (signal.aborted) return;
      Object.assign(item, changes);
      render();
    };
    try {
      await runItem(item, signal, update);
    } catch (error) {
      if (signal.aborted) return;
      deleteFiles(item.upload?.id); // it may have expired, so a retry uploads it again
      update({ state: "failed", error: error.message, upload: null });
    }
  }
}

async function runItem(item, signal, update) {
  if (item.file.size > config.max_upload_bytes) {
    const limit = `${config.max_upload_bytes / 1e6} MB`;
    throw new Error(`${item.file.name}: larger than the upload limit of ${limit} (--max-upload)`);
  }
  if (!item.upload) {
    update({ state: "uploading", progress: null });
    update({ upload: await uploadFile(item.file, signal) });
  }
  update({ state: "running", progress: null });
  const onProgress = (progress) => update({ progress });
  update({ state: "done", result: await runUpload(item.upload.id, getQuery(), signal, onProgress) });
}

function cancelRun() {
  controller.abort();
  for (const item of items.filter(isPending)) item.state = "canceled";
  render();
}

function describeItem({ file, state, progress, result }) {
  if (state === "done") {
    const veil = result.has_veil ? "veil found" : "no veil found";
    const facts = [`Done in ${result.seconds.toFixed(1)} s`, `model ${result.model}`];
    if (ui.streaks.valueAsNumber || ui.veil.valueAsNumber) {
      facts.push(`rain level ${result.rain_level.toFixed(2)}`);
    }
    facts.push(ui.veil.valueAsNumber ? veil : "veil removal off", ...result.notes);
    return `${file.name}: ${facts.join(" · ")}`;
  }
  if (state !== "running") return `${file.name}: ${state}`;
  if (progress?.stage === "preview") return `${file.name}: preparing the player`;
  if (!progress?.frame) return `${file.name}: deraining`;
  return `${file.name}: frame ${progress.frame}${progress.total ? ` of ${progress.total}` : ""}`;
}

function render({ withViewer = true } = {}) {
  ui["streaks-value"].value = `${Math.round(100 * ui.streaks.value)}%`;
  ui["veil-value"].value = `${Math.round(100 * ui.veil.value)}%`;
  ui["model-description"].textContent = config.models[ui.model.value];
  if (!selectedItem) return;

  const { upload, result } = selectedItem;
  const activeItem = items.find((item) => ["uploading", "running"].includes(item.state));
  const results = items.map((item) => item.result).filter(Boolean);
  const isRunning = items.some(isPending);
  ui.empty.hidden = Boolean(upload) || isRunning;
  ui.bar.hidden = false;
  ui.files.hidden = items.length < 2;
  for (const item of items) {
    item.button.lastChild.textContent = item.button.dataset.state = item.state;
    item.button.ariaCurrent = item === selectedItem;
  }

  const { frame, total } = activeItem?.progress ?? {};
  ui.progress.hidden = ui.cancel.hidden = !isRunning;
  if (frame && total) ui.progress.value = frame / total;
  else ui.progress.removeAttribute("value");
  const describedItems = new Set([selectedItem, activeItem ?? selectedItem]);
  setText(ui.status, [...describedItems].map(describeItem));
  const errors = items.map((item) => item.error).filter(Boolean);
  setText(ui.problems, [...errors, ...(result?.warnings ?? []).map((text) => `Warning: ${text}`)]);

  ui.retry.hidden = isRunning || results.length === items.length;
  ui.download.hidden = !result;
  if (result) ui.download.href = `api/results/${result.id}`;
  ui.archive.hidden = isRunning || results.length < 2;
  ui.archive.href = `api/archive?${results.map(({ id }) => `id=${id}`).join("&")}`;
  ui.archive.textContent = `Download ${results.length} as ZIP`;

  const key = `${upload?.id} ${result?.id} ${getQuery()}`;
  if (withViewer && key !== viewerKey) {
    viewerKey = key;
    if (upload) showUpload(upload, result, getQuery());
    else clearViewer();
  }
}

/** Leaves unchanged text alone, so that it stays selectable and is announced only once. */
function setText(node, lines) {
  if (node.textContent !== lines.join("\n")) node.textContent = lines.join("\n");
}

ui.model.append(...Object.keys(config.models).map((label) => new Option(label)));
ui.settings.oninput = () => {
  invalidateResults();
  startRun(DEBOUNCE_MILLISECONDS);
};
ui.choose.onclick = ui.empty.onclick = () => ui.upload.click();
ui.upload.onchange = () => {
  replaceFiles(ui.upload.files);
  ui.upload.value = ""; // so that choosing the same file again is a change
};
ui.cancel.onclick = cancelRun;
ui.retry.onclick = () => startRun();
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") replaceFiles(event.dataTransfer.files);
};
// A page in the back-forward cache may be restored, and then needs its files.
window.onpagehide = (event) => (event.persisted ? cancelRun() : deleteAllFiles());
render();
