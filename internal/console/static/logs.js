// Live updates for the Logs tab. New log lines are streamed from the server and appended to the page.

import { parseHTML } from './dom.js';
import { fetchWithSession } from './session.js';

const maxLines = 2000;

/** The log scrolls to show new lines only if it was already within this distance of the bottom. */
const autoScrollPixels = 40;

/**
 * The log stream that is open, and the element to which its lines are appended. It is null if no stream is open.
 * @type {{container: HTMLElement, controller: AbortController} | null}
 */
let activeStream = null;

/**
 * The log containers that have already been scrolled to the bottom once, when they first appeared.
 * @type {WeakSet<HTMLElement>}
 */
const initializedContainers = new WeakSet();

/** Whether the server responded to the latest stream request with an error. */
let wasStreamRejected = false;

/**
 * Reports whether the page already shows a log, so that a refresh does not need to fetch the log's lines again.
 * It returns false after the server has rejected the stream, so that the next refresh reads the log and shows the error.
 * @returns {boolean}
 */
export function hasLogLines() {
  return !wasStreamRejected && document.getElementById('lines') !== null;
}

/**
 * Opens or closes the log stream to match the page. The stream is open only while the page shows a log,
 * the Live box is checked, and the browser tab is visible.
 * Every page refresh calls this function, so a broken stream is reopened at the next refresh.
 */
export function syncLogStream() {
  const container = document.getElementById('lines');
  if (container && !initializedContainers.has(container)) {
    initializedContainers.add(container);
    container.scrollTop = container.scrollHeight;
  }
  // A browser allows only a few connections to each server, so a hidden tab closes its stream to free a connection.
  const shouldStream = container && !document.hidden && document.querySelector('#live:checked');
  if (shouldStream && activeStream?.container === container) return;
  activeStream?.controller.abort();
  activeStream = null;
  if (shouldStream) openStream(container);
}

/**
 * Starts to stream log lines into container, and sets activeStream until the stream ends.
 * @param {HTMLElement} container
 */
function openStream(container) {
  const stream = { container, controller: new AbortController() };
  activeStream = stream;
  const onEnd = () => {
    if (activeStream === stream) activeStream = null;
  };
  readStream(container, stream.controller.signal).then(onEnd, onEnd);
}

/**
 * Requests the log stream, and appends its lines to container until the stream ends or is aborted.
 * @param {HTMLElement} container
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
async function readStream(container, signal) {
  wasStreamRejected = false;
  const response = await fetchWithSession(container.dataset.stream ?? '', { signal });
  wasStreamRejected = !response.ok;
  if (wasStreamRejected || !response.body) return;

  const isNewLine = createDuplicateFilter(container);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let isFirstBatch = true;
  let partialLine = '';
  for (;;) {
    const { done, value } = await reader.read();
    if (done || signal.aborted) return;
    // The server ends each line's HTML with a NUL character. Any text after the last NUL is an incomplete line.
    const completeLines = (partialLine + value).split('\0');
    partialLine = completeLines.pop() ?? '';
    const receivedLines = [...parseHTML(completeLines.slice(-maxLines).join('')).children];
    const newLines = receivedLines.filter(isNewLine);
    if (isFirstBatch && receivedLines.length > 0) {
      isFirstBatch = false;
      // If the stream's first line is not on the page, lines may be missing between the page's last line and the stream.
      // Clear the page's lines, so that the log does not have an invisible gap.
      if (newLines[0] === receivedLines[0]) container.replaceChildren();
    }
    appendLines(container, newLines);
  }
}

/**
 * Returns a function that reports whether a streamed line is not yet on the page. The check is needed because a stream
 * starts with the log's most recent lines, and the page may already show some of those lines.
 * Identical lines are counted. If the page shows a line twice, only the first two streamed copies are duplicates.
 * @param {HTMLElement} container
 * @returns {(line: Element) => boolean}
 */
function createDuplicateFilter(container) {
  /** @type {Map<string | null, number>} */
  const copiesByKey = new Map();
  for (const line of container.children) {
    const key = line.getAttribute('data-key');
    copiesByKey.set(key, (copiesByKey.get(key) ?? 0) + 1);
  }
  return (line) => {
    const key = line.getAttribute('data-key');
    const copies = copiesByKey.get(key) ?? 0;
    if (copies > 0) copiesByKey.set(key, copies - 1);
    return copies === 0;
  };
}

/**
 * Appends lines to the log, and removes the oldest lines if the log then has more than maxLines.
 * @param {HTMLElement} container
 * @param {Element[]} lines
 */
function appendLines(container, lines) {
  const wasAtBottom = container.scrollHeight - container.scrollTop - container.clientHeight < autoScrollPixels;
  container.append(...lines);
  for (let excess = container.childElementCount - maxLines; excess > 0; excess--) {
    container.firstElementChild?.remove();
  }
  if (wasAtBottom) container.scrollTop = container.scrollHeight;
}
