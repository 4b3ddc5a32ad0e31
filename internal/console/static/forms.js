// Form handling. A filter form, marked with data-filter, changes the query string of the page's URL.
// The sign-in form starts a session. The other forms on a page are actions, which are posted to the server.

import { byId, parseHTML } from './dom.js';
import { loadPage, navigateTo, showSignIn, updateInPlace } from './pages.js';
import { fetchWithSession, signIn } from './session.js';

const filterDelayMilliseconds = 150;
const successToastMilliseconds = 8000;
const errorToastMilliseconds = 16000;

let filterTimer = 0;
let toastTimer = 0;

/**
 * Returns the fields of a form whose values are not empty.
 * @param {HTMLFormElement} form
 * @returns {URLSearchParams}
 */
function nonEmptyFields(form) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    if (value !== '') fields.append(name, String(value));
  }
  return fields;
}

/**
 * Waits for the user to stop typing, and then copies a filter form's fields to the URL and reloads the page's content.
 * The filter is not applied if the user has left the page in the meantime.
 * @param {HTMLFormElement} form
 */
export function scheduleFilter(form) {
  const originalHref = location.href;
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => {
    if (!form.isConnected || location.href !== originalHref) return;
    const url = new URL(originalHref);
    url.search = String(nonEmptyFields(form));
    updateInPlace(url);
  }, filterDelayMilliseconds);
}

/**
 * Handles the submission of any form. Only the confirmation dialog's form is left to the browser.
 * @param {SubmitEvent} event
 * @returns {Promise<void>}
 */
export async function handleSubmit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  // Use getAttribute, because a field named "method" or "action" shadows the form's property of the same name.
  if (form.getAttribute('method') === 'dialog') return;
  event.preventDefault();
  if (form.hasAttribute('data-filter')) return scheduleFilter(form);
  if (form.ariaBusy) return;
  if (form.id === 'sign-in') return submitSignIn(form);
  return submitAction(form);
}

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
async function submitSignIn(form) {
  const errorMessage = await signIn(nonEmptyFields(form));
  if (errorMessage) return showSignIn(errorMessage);
  return loadPage('navigation');
}

/**
 * Submits an action's form. If the form has a data-confirm attribute, the user must first confirm the action.
 * If the form has a data-reset attribute, its fields are cleared once the action has succeeded.
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
async function submitAction(form) {
  // Read the URL and the fields now, because a page refresh may change the form while the confirmation dialog is open.
  const url = form.getAttribute('action') ?? '';
  const fields = nonEmptyFields(form);
  if (form.dataset.confirm) {
    const isConfirmed = await askForConfirmation(form);
    if (!isConfirmed) return;
  }
  form.ariaBusy = 'true';
  try {
    const hasSucceeded = await postAction(url, fields, { resultElementId: form.dataset.into, nextURL: form.dataset.then });
    if (hasSucceeded && form.hasAttribute('data-reset')) form.reset();
  } catch {
    showToast('The connection to the server was lost. The action may or may not have been completed.', false);
  } finally {
    form.ariaBusy = null;
  }
}

/**
 * Posts an action to the server. By default, it then refreshes the page and shows the response in a toast.
 * @param {string} url
 * @param {URLSearchParams} fields
 * @param {object} onSuccess Changes what happens if the action succeeds.
 * @param {string} [onSuccess.resultElementId] The id of an element in which to show the response as HTML.
 *   If it is set, there is no refresh and no toast.
 * @param {string} [onSuccess.nextURL] A page to open instead of refreshing the current page.
 * @returns {Promise<boolean>} Whether the action succeeded.
 */
async function postAction(url, fields, { resultElementId, nextURL }) {
  const resultElement = resultElementId ? byId(resultElementId) : null;
  const response = await fetchWithSession(url, { method: 'POST', body: fields });
  const text = await response.text();
  if (response.ok && resultElement) {
    resultElement.replaceChildren(parseHTML(text));
    return true;
  }
  if (response.ok && nextURL) {
    await navigateTo(nextURL);
  } else {
    await loadPage('refresh');
  }
  showToast(text, response.ok);
  return response.ok;
}

/**
 * Opens the confirmation dialog, with the text from a form's data-confirm and data-detail attributes.
 * @param {HTMLFormElement} form
 * @returns {Promise<boolean>} Resolves when the dialog closes. The value is true if the user confirmed the action.
 */
function askForConfirmation(form) {
  const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
  byId('question').textContent = form.dataset.confirm ?? '';
  byId('detail').textContent = form.dataset.detail ?? '';
  byId('agree').textContent = form.querySelector('button')?.textContent ?? '';
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => resolve(dialog.returnValue === 'yes'), { once: true });
  });
}

/**
 * Shows a message at the bottom of the window for a few seconds.
 * @param {string} text
 * @param {boolean} isSuccess
 */
function showToast(text, isSuccess) {
  const toast = byId('toast');
  toast.textContent = text;
  toast.className = isSuccess ? 'good' : 'bad';
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), isSuccess ? successToastMilliseconds : errorToastMilliseconds);
}
