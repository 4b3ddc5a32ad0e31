// The `step` argument of a workflow. It checks the arguments of each step, and passes the step to the session.
'use strict';

const { types } = require('node:util');
const { checkOptions, encodeDuration, encodeTime, show } = require('../sdk/arguments');
const { invalidArgument } = require('../sdk/errors');
const { encodeJSON } = require('../sdk/json');

const RETRY_OPTIONS = ['retries', 'backoff', 'maxBackoff'];

/**
 * @param {InstanceType<typeof import('./session').Session>} session
 * @param {string} runId
 * @returns {Stoke.Step}
 */
function createSteps(session, runId) {
  return {
    runId,
    run(name, work, options) {
      checkName(name);
      if (typeof work !== 'function') throw invalidArgument(`step ${show(name)} needs a function, such as () => pay(order), not ${show(work)}`);
      return session.begin({ name, kind: 'run', ...encodeOptions(name, options, RETRY_OPTIONS) }, work);
    },
    sleep(name, length) {
      checkName(name);
      const what = `the sleep of step ${show(name)}`;
      const end = types.isDate(length) ? { until: encodeTime(length, what) } : { duration: encodeDuration(length, what) };
      return session.begin({ name, kind: 'sleep', ...end });
    },
    waitFor(event, options) {
      checkName(event);
      return session.begin({ name: event, kind: 'wait', target: event, ...encodeOptions(event, options, ['timeout']) });
    },
    call(name, target, input, options) {
      checkName(name);
      if (typeof target !== 'string') throw invalidArgument(`step ${show(name)} needs the name of a function or a workflow, not ${show(target)}`);
      if (input !== undefined) encodeJSON(input, `the input of step ${show(name)}`);
      return session.begin({ name, kind: 'call', target, input, ...encodeOptions(name, options, [...RETRY_OPTIONS, 'timeout']) });
    },
  };
}

/** @param {unknown} name */
function checkName(name) {
  if (typeof name !== 'string' || name === '') throw invalidArgument(`a step's first argument is its name, which must be a string, not ${show(name)}`);
}

/**
 * @param {string} name The step's name.
 * @param {any} options
 * @param {string[]} known
 */
function encodeOptions(name, options, known) {
  if (options === undefined) return undefined;
  checkOptions(options, known);
  const { retries, ...durations } = options;
  if (retries !== undefined && !(Number.isSafeInteger(retries) && retries >= 0)) {
    throw invalidArgument(`the retries of step ${show(name)} must be a whole number that is not negative, not ${show(retries)}`);
  }
  /** @type {Record<string, unknown>} */
  const encoded = { retries };
  for (const [option, value] of Object.entries(durations)) {
    if (value !== undefined) encoded[option] = encodeDuration(value, `the ${option} of step ${show(name)}`);
  }
  return encoded;
}

module.exports = { createSteps };
