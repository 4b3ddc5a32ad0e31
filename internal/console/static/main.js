// The entry point of the console's script. It registers the document's event handlers, signs in, and loads the first page.

import { enableChartTooltips } from './charts.js';
import { closestToTarget } from './dom.js';
import { handleSubmit, scheduleFilter } from './forms.js';
import { syncLogStream } from './logs.js';
import { loadPage, navigateTo, showSignIn, updateInPlace } from './pages.js';
import { hasSession, signIn, signOut } from './session.js';

const themeStorageKey = 'stoke-theme';
const root = document.documentElement;

/**
 * Loads the page at the browser's current URL. If the URL is a sign-in link, it first signs in with the link's ticket.
 * A rejected ticket is ignored if the browser already has a session, so a used link still opens in a signed-in browser.
 * @returns {Promise<void>}
 */
async function openCurrentURL() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has('ticket')) {
    // Remove the ticket from the address bar and from the browser's history.
    history.replaceState(null, '', location.pathname + location.search);
    const errorMessage = await signIn(fragment);
    if (errorMessage && !hasSession()) return showSignIn(errorMessage);
  }
  return loadPage('navigation');
}

/**
 * Switches between the light and dark themes, and saves the choice. If the new theme is the same as the
 * system's theme, the choice is cleared, so that the console follows the system's theme again.
 */
function toggleTheme() {
  const systemTheme = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const currentTheme = root.dataset.theme || systemTheme;
  const newTheme = currentTheme === 'dark' ? 'light' : 'dark';
  root.dataset.theme = newTheme === systemTheme ? '' : newTheme;
  localStorage.setItem(themeStorageKey, root.dataset.theme);
}

/** @param {MouseEvent} event */
function handleClick(event) {
  const link = closestToTarget(event, 'a[href^="/console/"]');
  // A click with a modifier key is left to the browser, which may open the link in a new tab or window.
  const hasModifier = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !hasModifier) {
    event.preventDefault();
    const open = link.hasAttribute('data-in-place') ? updateInPlace : navigateTo;
    open(link.getAttribute('href') ?? '');
  } else if (event.detail > 1 && closestToTarget(event, 'form button')) {
    // Ignore the second click of a double click. The action may already be done, and its form no longer busy.
    // Or the first click may have opened the confirmation dialog, with a button under the pointer.
    event.preventDefault();
  } else if (closestToTarget(event, '#theme')) {
    toggleTheme();
  } else if (closestToTarget(event, '#sign-out')) {
    signOut().then(() => showSignIn(''));
  }
}

/** @param {Event} event */
function handleInput(event) {
  if (closestToTarget(event, '#live')) {
    syncLogStream();
    return;
  }
  const form = closestToTarget(event, 'form[data-filter]');
  if (form instanceof HTMLFormElement) scheduleFilter(form);
}

/**
 * Handles the keyboard shortcuts. "/" focuses the search box. Ctrl-Enter or Cmd-Enter in a text area submits its form.
 * @param {KeyboardEvent} event
 */
function handleShortcut(event) {
  const searchBox = document.querySelector('input[type=search]');
  const form = closestToTarget(event, 'form');
  const isSearchShortcut = event.key === '/' && !closestToTarget(event, 'input, textarea');
  const isSubmitShortcut = event.key === 'Enter' && (event.ctrlKey || event.metaKey) && closestToTarget(event, 'textarea');
  if (isSearchShortcut && searchBox instanceof HTMLElement) {
    event.preventDefault();
    searchBox.focus();
  } else if (isSubmitShortcut && form instanceof HTMLFormElement) {
    form.requestSubmit();
  }
}

/** Closes the log stream when the browser tab is hidden, and refreshes the page when the tab becomes visible again. */
function handleVisibilityChange() {
  if (document.hidden) {
    syncLogStream();
  } else {
    loadPage('refresh');
  }
}

root.dataset.theme = localStorage.getItem(themeStorageKey) ?? '';
document.addEventListener('click', handleClick);
document.addEventListener('input', handleInput);
document.addEventListener('keydown', handleShortcut);
document.addEventListener('submit', handleSubmit);
document.addEventListener('visibilitychange', handleVisibilityChange);
addEventListener('popstate', openCurrentURL);
enableChartTooltips();
openCurrentURL();
