// The comparison. Its source is one image or video with the input on the left of the result.

import { fetchBitmap } from "./api.js";

const DIFFERENCE_GAIN = 3;
const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
const context = ui.canvas.getContext("2d");

let source = null; // an ImageBitmap, or the video element
let clip = null; // the upload's properties, with `query` until it has a result
let controller = new AbortController();
let loadingSignal = null; // of the quick preview in flight

/** Hides the comparison and cancels its requests. */
export function clearViewer() {
  controller.abort();
  controller = new AbortController();
  source = clip = null;
  ui.video.removeAttribute("src");
  ui.video.load();
  ui.viewer.hidden = ui.transport.hidden = true;
  ui.caption.textContent = "";
  ui.play.textContent = "Play";
}

/** Shows `upload` with its `result`, or quick previews with the settings in `query` if it has none. */
export function showUpload(upload, result, query) {
  const lastFrame = clip?.id === upload.id && source instanceof ImageBitmap ? source : null;
  clearViewer();
  if (ui.timeline.dataset.uploadId !== upload.id) ui.timeline.value = 0;
  ui.timeline.dataset.uploadId = upload.id;
  if (upload.is_video) {
    clip = { ...upload, query: result ? null : query };
    ui.timeline.max = (result?.frame_count ?? upload.frame_count ?? 1) - 1;
    ui.transport.hidden = false;
    ui.play.disabled = !result;
    if (result) {
      if (lastFrame) drawSource(lastFrame); // until the video has loaded
      ui.video.src = `api/results/${result.id}/preview`;
    }
    seekToTimeline();
  } else if (result) {
    loadImage(`api/results/${result.id}/preview`, "");
  }
}

async function loadImage(url, caption) {
  const { signal } = controller;
  try {
    const bitmap = await fetchBitmap(url, signal);
    if (signal.aborted) return;
    drawSource(bitmap);
    ui.caption.textContent = caption;
  } catch (error) {
    if (signal.aborted) return;
    ui.viewer.hidden = true;
    ui.caption.textContent = `No preview: ${error.message}`;
  }
}

async function seekToTimeline() {
  updateFrameLabel();
  const { signal } = controller;
  if (!clip.query) {
    ui.video.currentTime = (ui.timeline.valueAsNumber + 0.5) / clip.frame_rate;
  } else if (loadingSignal !== signal) {
    // One request at a time: positions that the timeline passes meanwhile are skipped.
    loadingSignal = signal;
    for (let index; !signal.aborted && index !== ui.timeline.valueAsNumber; ) {
      index = ui.timeline.valueAsNumber;
      ui.caption.textContent = `Previewing frame ${index + 1}…`;
      await loadImage(
        `api/uploads/${clip.id}/frame?index=${index}&${clip.query}`,
        `Quick preview of frame ${index + 1}. The full result may differ slightly.`,
      );
    }
    if (loadingSignal === signal) loadingSignal = null;
  }
}

function updateFrameLabel() {
  ui["frame-label"].value = `Frame ${ui.timeline.valueAsNumber + 1} of ${Number(ui.timeline.max) + 1}`;
}

function drawSource(newSource = source) {
  if (!(source = newSource)) return;
  const width = (source.videoWidth ?? source.width) / 2;
  const height = source.videoHeight ?? source.height;
  if (ui.canvas.width !== width || ui.canvas.height !== height) {
    Object.assign(ui.canvas, { width, height });
  }
  const drawHalf = (image, left, operation) => {
    context.globalCompositeOperation = operation;
    context.drawImage(image, left, 0, width, height, 0, 0, width, height);
  };
  const wipe = ui.wipe.valueAsNumber / Number(ui.wipe.max);
  drawHalf(source, 0, "source-over");
  context.save();
  context.beginPath();
  context.rect(Math.round(wipe * width), 0, width, height);
  context.clip();
  drawHalf(source, width, ui.difference.checked ? "difference" : "source-over");
  if (ui.difference.checked) {
    // Each pass adds the canvas to itself at this alpha, so two passes multiply it by the gain.
    context.globalAlpha = Math.sqrt(DIFFERENCE_GAIN) - 1;
    drawHalf(ui.canvas, 0, "lighter");
    drawHalf(ui.canvas, 0, "lighter");
  }
  context.restore();
  ui.frame.style.setProperty("--aspect", width / height);
  ui.frame.style.setProperty("--wipe", `${100 * wipe}%`);
  ui["right-tag"].textContent = ui.difference.checked ? "Removed" : "After";
  ui.viewer.hidden = false;
}

function drawPlayback() {
  if (ui.video.paused) return;
  drawVideoFrame();
  requestAnimationFrame(drawPlayback);
}

function drawVideoFrame() {
  if (!clip || ui.video.readyState < HTMLMediaElement.HAVE_CURRENT_DATA || ui.video.seeking) return;
  ui.timeline.value = Math.floor(ui.video.currentTime * clip.frame_rate);
  updateFrameLabel();
  drawSource(ui.video);
}

ui.wipe.oninput = ui.difference.oninput = () => drawSource();
ui.timeline.oninput = () => {
  ui.video.pause();
  seekToTimeline();
};
// play() rejects if the source changes before playback starts, which needs no handling.
ui.play.onclick = () => (ui.video.paused ? ui.video.play().catch(() => {}) : ui.video.pause());
ui.video.onloadeddata = ui.video.onseeked = drawVideoFrame;
ui.video.onplay = ui.video.onpause = () => {
  ui.play.textContent = ui.video.paused ? "Play" : "Pause";
  drawPlayback();
};
ui.video.onerror = () => {
  ui.viewer.hidden = true;
  ui.caption.textContent = "No preview: it has expired, or this browser cannot play H.264.";
};
