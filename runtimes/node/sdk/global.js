// Defines the global Stoke object. The code behind each call is loaded when it is first used, so that it costs other functions nothing.
// The runtime requires this file, and so does each Node process of a command, through NODE_OPTIONS.
'use strict';

/** @type {typeof import('./state') | undefined} */
let state;
/** @type {typeof import('./calls') | undefined} */
let calls;
const loadState = () => (state ??= require('./state'));
const loadCalls = () => (calls ??= require('./calls'));
const loadErrors = () => require('../workflow/errors');

/** @type {WeakSet<object>} The functions that have been passed to Stoke.workflow. */
const workflows = new WeakSet();

/** @type {Omit<typeof Stoke, 'waitUntil'>} */
const api = {
  state: {
    get: (...args) => loadState().get(...args),
    set: (...args) => loadState().set(...args),
    delete: (...args) => loadState().remove(...args),
    list: (...args) => loadState().list(...args),
    update: (...args) => loadState().update(...args),
  },
  call: (...args) => loadCalls().call(...args),
  enqueue: (...args) => loadCalls().enqueue(...args),
  publish: (...args) => loadCalls().publish(...args),
  start: (...args) => loadCalls().start(...args),
  signal: (...args) => loadCalls().signal(...args),
  workflow(body) {
    if (typeof body !== 'function') throw new TypeError('Stoke.workflow takes a function, such as async (step, input) => { ... }');
    workflows.add(body);
    return body;
  },
  get FinalError() {
    return loadErrors().FinalError;
  },
  get StepError() {
    return /** @type {any} */ (loadErrors().StepError);
  },
  get TimeoutError() {
    return /** @type {any} */ (loadErrors().TimeoutError);
  },
  get CancelledError() {
    return /** @type {any} */ (loadErrors().CancelledError);
  },
};

/** @param {any} value */
function isWorkflow(value) {
  return workflows.has(value);
}

Object.defineProperty(globalThis, 'Stoke', { value: api, configurable: true, writable: true });

module.exports = { api, isWorkflow };
