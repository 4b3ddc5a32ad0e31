// Adding lines to the log as they are written.

import { parse } from './dom.js';
import { request } from './session.js';

const mostLines = 2000;

/** @type {{lines: HTMLElement, stream: AbortController} | null} */
let following = null;
/** @type {WeakSet<HTMLElement>} */
const seen = new WeakSet();
let refused = false;

/** Says whether the page has a log that needs no reading anew, which would say why its stream was refused. */
export function hasLines() {
  return !refused && document.getElementById('lines') !== null;
}

/** Follows the page's log, if it has one that is live and in view. Each refresh calls it, and so mends a stream that broke. */
export function followLogs() {
  const lines = document.getElementById('lines');
  if (lines && !seen.has(lines)) {
    seen.add(lines);
    lines.scrollTop = lines.scrollHeight;
  }
  // A browser has few connections for each server, so a hidden tab gives its own up.
  const wanted = !document.hidden && document.querySelector('#live:checked') ? lines : null;
  if (following?.lines === wanted) return;
  following?.stream.abort();
  following = wanted && { lines: wanted, stream: new AbortController() };
  if (!following) return;
  const own = following;
  const ended = () => {
    if (following === own) following = null;
  };
  read(own.lines, own.stream.signal).then(ended, ended);
}

/**
 * @param {HTMLElement} lines
 * @param {AbortSignal} signal
 */
async function read(lines, signal) {
  refused = false;
  const response = await request(lines.dataset.stream ?? '', { signal });
  refused = !response.ok;
  if (refused || !response.body) return;
  const isNew = novelty(lines);
  let first = true;
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ; ) {
    const { done, value } = await reader.read();
    if (done || signal.aborted) return;
    const whole = (rest + value).split('\0');
    rest = whole.pop() ?? '';
    const arrived = [...parse(whole.slice(-mostLines).join('')).children];
    const fresh = arrived.filter(isNew);
    // If the stream does not begin with a line that is shown, there may be a gap before it.
    if (first && arrived.length > 0 && fresh[0] === arrived[0]) lines.replaceChildren();
    first &&= arrived.length === 0;
    append(lines, fresh);
  }
}

/**
 * A stream begins with the latest lines, of which the page may have some. Equal lines are counted.
 * @param {HTMLElement} lines
 * @returns {(line: Element) => boolean}
 */
function novelty(lines) {
  /** @type {Map<string | null, number>} */
  const shown = new Map();
  for (const line of lines.children) {
    const key = line.getAttribute('data-key');
    shown.set(key, (shown.get(key) ?? 0) + 1);
  }
  return (line) => {
    const key = line.getAttribute('data-key');
    const copies = shown.get(key) ?? 0;
    if (copies > 0) shown.set(key, copies - 1);
    return copies === 0;
  };
}

/**
 * @param {HTMLElement} lines
 * @param {Element[]} more
 */
function append(lines, more) {
  const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
  lines.append(...more);
  for (let surplus = lines.childElementCount - mostLines; surplus > 0; surplus--) lines.firstElementChild?.remove();
  if (atEnd) lines.scrollTop = lines.scrollHeight;
}
