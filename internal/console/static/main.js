// The console's entry: it signs in, and routes the document's events.

import { watchCharts } from './charts.js';
import { within } from './dom.js';
import { filter, submit } from './forms.js';
import { followLogs } from './logs.js';
import { load, showSignIn, visit } from './pages.js';
import { signIn, signOut, signedIn } from './session.js';

const themeKey = 'stoke-theme';
const root = document.documentElement;

/** Uses the address's ticket, if it has one. A link that was used before still opens in a browser that is signed in. */
async function arrive() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has('ticket')) {
    history.replaceState(null, '', location.pathname + location.search);
    const refusal = await signIn(fragment);
    if (refusal && !signedIn()) return showSignIn(refusal);
  }
  return load('visit');
}

function switchTheme() {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const other = (root.dataset.theme || system) === 'dark' ? 'light' : 'dark';
  root.dataset.theme = other === system ? '' : other;
  localStorage.setItem(themeKey, root.dataset.theme);
}

/** @param {MouseEvent} event */
function click(event) {
  const link = within(event, 'a[href^="/console/"]');
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    visit(link.getAttribute('href') ?? '');
  } else if (within(event, '#theme')) {
    switchTheme();
  } else if (within(event, '#sign-out')) {
    signOut().then(() => showSignIn(''));
  }
}

/** @param {Event} event */
function input(event) {
  const form = within(event, 'form[data-filter]');
  if (within(event, '#live')) followLogs();
  else if (form instanceof HTMLFormElement) filter(form);
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const search = document.querySelector('input[type=search]');
  const form = within(event, 'form');
  if (event.key === '/' && search instanceof HTMLElement && !within(event, 'input, textarea')) {
    event.preventDefault();
    search.focus();
  } else if (event.key === 'Enter' && (event.ctrlKey || event.metaKey) && form instanceof HTMLFormElement && within(event, 'textarea')) {
    form.requestSubmit();
  }
}

root.dataset.theme = localStorage.getItem(themeKey) ?? '';
document.addEventListener('click', click);
document.addEventListener('input', input);
document.addEventListener('keydown', shortcut);
document.addEventListener('submit', submit);
document.addEventListener('visibilitychange', () => (document.hidden ? followLogs() : load('refresh')));
addEventListener('popstate', arrive);
watchCharts();
arrive();
