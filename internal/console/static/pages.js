// Navigation. This module fetches the page for the browser's current URL, shows it, and refreshes it every few seconds.

import { byId, parseHTML } from './dom.js';
import { hasLogLines, syncLogStream } from './logs.js';
import { patchChildren } from './patch.js';
import { clearSession, fetchWithSession, hasSession } from './session.js';

const refreshIntervalMilliseconds = 3000;

let loadController = new AbortController();
let refreshTimer = 0;

/**
 * Fetches and shows the page at the browser's current URL. It then schedules the next refresh, unless the tab is hidden.
 * @param {'navigation' | 'filter' | 'refresh'} reason A navigation replaces the whole page. A filter change or a
 *   refresh updates the page in place.
 * @returns {Promise<void>}
 */
export async function loadPage(reason) {
  if (!hasSession()) return showSignIn('');
  cancelLoadAndRefresh();
  const { signal } = loadController;
  /** @type {Record<string, string>} */
  const headers = reason === 'refresh' && hasLogLines() ? { 'X-Has-Lines': 'true' } : {};
  try {
    const response = await fetchWithSession(location.pathname + location.search, { signal, headers });
    const text = await response.text();
    if (response.status === 401) {
      clearSession();
      return showSignIn(text);
    }
    // Every console page is HTML with a data-title attribute. Any other response is an error from a proxy or
    // from the server. In that case, keep the current page and show the offline banner.
    const isHTML = response.headers.get('Content-Type')?.startsWith('text/html');
    const page = isHTML ? parseHTML(text) : null;
    const title = page?.firstElementChild?.getAttribute('data-title');
    byId('offline').hidden = Boolean(title);
    if (page && title) showPage(page, title, reason === 'navigation');
  } catch {
    if (signal.aborted) return;
    byId('offline').hidden = false;
  }
  if (!document.hidden) refreshTimer = setTimeout(() => loadPage('refresh'), refreshIntervalMilliseconds);
}

/** Aborts the page request that is in flight, and cancels the scheduled refresh. */
function cancelLoadAndRefresh() {
  clearTimeout(refreshTimer);
  loadController.abort();
  loadController = new AbortController();
}

/**
 * Puts a page from the server into the document.
 * @param {DocumentFragment} page
 * @param {string} title
 * @param {boolean} isNavigation If true, the old page is replaced and the window scrolls to the top.
 *   If false, the old page is updated in place.
 */
function showPage(page, title, isNavigation) {
  const previouslyFocused = document.activeElement;
  document.title = `${title} · Stoke`;
  if (isNavigation) {
    byId('page').replaceChildren(page);
    scrollTo(0, 0);
    document.querySelector('.tabs [aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
    document.querySelector('.steps li:has([aria-expanded=true])')?.scrollIntoView({ block: 'nearest' });
  } else {
    patchChildren(byId('page'), page);
  }
  restoreFocus(previouslyFocused);
  syncLogStream();
}

/**
 * Gives the focus back to an element that lost it during a page update. If the element was removed, the focus goes to
 * the new element that has the same id. If there is no such element, the focus goes to the page's main element.
 * @param {Element | null} element
 */
function restoreFocus(element) {
  if (!(element instanceof HTMLElement) || element === document.activeElement) return;
  const target = element.isConnected ? element : document.getElementById(element.id);
  (target ?? byId('main')).focus({ preventScroll: true });
}

/**
 * Opens a console page without reloading the document. It adds a history entry unless the URL is the current URL.
 * @param {string} url
 * @returns {Promise<void>}
 */
export function navigateTo(url) {
  if (new URL(url, location.href).href !== location.href) history.pushState(null, '', url);
  return loadPage('navigation');
}

/**
 * Shows another view of the current page. It keeps the scroll position and any typed text, and adds no history entry.
 * @param {string | URL} url
 * @returns {Promise<void>}
 */
export function updateInPlace(url) {
  history.replaceState(null, '', url);
  return loadPage('filter');
}

/**
 * Stops refreshing the page, and shows the sign-in form.
 * @param {string} errorMessage Why sign-in failed or the session ended, or '' if there is no error to show.
 */
export function showSignIn(errorMessage) {
  cancelLoadAndRefresh();
  if (!document.getElementById('sign-in')) {
    const template = /** @type {HTMLTemplateElement} */ (byId('sign-in-page'));
    document.title = 'Sign in · Stoke';
    byId('page').replaceChildren(template.content.cloneNode(true));
    byId('sign-in').querySelector('input')?.focus();
  }
  if (errorMessage) byId('refusal').textContent = errorMessage;
  byId('offline').hidden = true;
  syncLogStream();
}
