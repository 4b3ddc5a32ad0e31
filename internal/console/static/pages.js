// Fetching the page at the browser's address, and keeping it up to date.

import { byId, parse, patch } from './dom.js';
import { followLogs, hasLines } from './logs.js';
import { forget, request, signedIn } from './session.js';

const refreshMilliseconds = 3000;

let loading = new AbortController();
let timer = 0;

/**
 * Shows the page at the browser's address.
 * @param {'visit' | 'filter' | 'refresh'} why only a visit starts afresh
 */
export async function load(why) {
  if (!signedIn()) return showSignIn('');
  stop();
  const { signal } = loading;
  /** @type {Record<string, string>} */
  const headers = why === 'refresh' && hasLines() ? { 'X-Has-Lines': 'true' } : {};
  try {
    const response = await request(location.pathname + location.search, { signal, headers });
    const text = await response.text();
    if (response.status === 401) {
      forget();
      return showSignIn(text);
    }
    // Anything else is a proxy's, or says that the server cannot answer.
    const page = response.headers.get('Content-Type')?.startsWith('text/html') ? parse(text) : null;
    const title = page?.firstElementChild?.getAttribute('data-title');
    byId('offline').hidden = Boolean(title);
    if (page && title) show(page, title, why === 'visit');
  } catch {
    if (signal.aborted) return;
    byId('offline').hidden = false;
  }
  if (!document.hidden) timer = setTimeout(() => load('refresh'), refreshMilliseconds);
}

function stop() {
  clearTimeout(timer);
  loading.abort();
  loading = new AbortController();
}

/**
 * @param {DocumentFragment} page
 * @param {string} title
 * @param {boolean} afresh
 */
function show(page, title, afresh) {
  const focused = document.activeElement;
  document.title = `${title} · Stoke`;
  if (afresh) {
    byId('page').replaceChildren(page);
    scrollTo(0, 0);
    document.querySelector('.tabs [aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
  } else {
    patch(byId('page'), page);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    const successor = focused.isConnected ? focused : document.getElementById(focused.id);
    (successor ?? byId('main')).focus({ preventScroll: true });
  }
  followLogs();
}

/** @param {string} url */
export function visit(url) {
  if (new URL(url, location.href).href !== location.href) history.pushState(null, '', url);
  return load('visit');
}

/** @param {string} refusal why the last attempt failed, if one did */
export function showSignIn(refusal) {
  stop();
  if (!document.getElementById('sign-in')) {
    document.title = 'Sign in · Stoke';
    byId('page').replaceChildren(/** @type {HTMLTemplateElement} */ (byId('sign-in-page')).content.cloneNode(true));
    byId('sign-in').querySelector('input')?.focus();
  }
  if (refusal) byId('refusal').textContent = refusal;
  byId('offline').hidden = true;
  followLogs();
}
