// Filters, which change the address, and actions, which are posted.

import { byId, parse } from './dom.js';
import { load, showSignIn, visit } from './pages.js';
import { request, signIn } from './session.js';

const typingMilliseconds = 150;
const toastMilliseconds = 8000;

let typing = 0;
let toasting = 0;

/** @param {HTMLFormElement} form */
function fieldsOf(form) {
  return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]).filter(([, value]) => value));
}

/**
 * Applies a filter once typing has paused.
 * @param {HTMLFormElement} form
 */
export function filter(form) {
  const address = location.href;
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (!form.isConnected || location.href !== address) return;
    const url = new URL(address);
    url.search = String(fieldsOf(form));
    history.replaceState(null, '', url);
    load('filter');
  }, typingMilliseconds);
}

/** @param {SubmitEvent} event */
export async function submit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  // A field named method or action hides the form's property.
  if (form.getAttribute('method') === 'dialog') return;
  event.preventDefault();
  if (form.hasAttribute('data-filter')) return filter(form);
  if (form.ariaBusy) return;
  // These are read first, since a refresh may change the form while the question is open.
  const url = form.getAttribute('action') ?? '';
  const fields = fieldsOf(form);
  if (form.id === 'sign-in') {
    const refusal = await signIn(fields);
    return refusal ? showSignIn(refusal) : load('visit');
  }
  if (form.dataset.confirm && !(await agreed(form))) return;
  form.ariaBusy = 'true';
  try {
    await act(url, fields, form.dataset);
  } catch {
    toast('The connection broke, so this may or may not have been done.', false);
  } finally {
    form.ariaBusy = null;
  }
}

/**
 * @param {string} url
 * @param {URLSearchParams} fields
 * @param {DOMStringMap} options `into` is the id of the element for the answer, and `then` a page to go on to
 */
async function act(url, fields, { into, then }) {
  const target = into ? byId(into) : null;
  const response = await request(url, { method: 'POST', body: fields });
  const text = await response.text();
  if (response.ok && target) return target.replaceChildren(parse(text));
  await (response.ok && then ? visit(then) : load('refresh'));
  toast(text, response.ok);
}

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<boolean>}
 */
function agreed(form) {
  const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
  byId('question').textContent = form.dataset.confirm ?? '';
  byId('detail').textContent = form.dataset.detail ?? '';
  byId('agree').textContent = form.querySelector('button')?.textContent ?? '';
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true }));
}

/**
 * @param {string} text
 * @param {boolean} ok
 */
function toast(text, ok) {
  const element = byId('toast');
  element.textContent = text;
  element.className = ok ? 'good' : 'bad';
  clearTimeout(toasting);
  toasting = setTimeout(() => element.replaceChildren(), ok ? toastMilliseconds : 2 * toastMilliseconds);
}
