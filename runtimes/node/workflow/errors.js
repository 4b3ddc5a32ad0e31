// The errors of workflows, and their form in the messages of a session.
'use strict';

const { inspect } = require('node:util');
const { encodeJSON } = require('../sdk/json');

/**
 * @typedef {object} ErrorRecord An error as the engine stores it.
 * @property {string} errorType
 * @property {string} [message]
 * @property {unknown} [cause]
 * @property {string} [stack]
 * @property {number} [failedStep]
 */

/** The error that a step's function throws so that the step fails without a retry. */
class FinalError extends Error {}
FinalError.prototype.name = 'FinalError';

/** @type {WeakMap<object, ErrorRecord>} The record of each error that a step has thrown. */
const records = new WeakMap();

/** The error of a step that has failed for good. It is made from the stored record, so it is the same on every replay. */
class StepError extends Error {
  /**
   * @param {string} step The step's name.
   * @param {ErrorRecord} record
   */
  constructor(step, record) {
    super(record.message);
    this.step = step;
    this.type = record.errorType;
    this.details = record.cause;
    records.set(this, record);
  }
}
StepError.prototype.name = 'StepError';

class TimeoutError extends StepError {}
TimeoutError.prototype.name = 'TimeoutError';

class CancelledError extends StepError {}
CancelledError.prototype.name = 'CancelledError';

/**
 * Returns the error that a failed step throws.
 * @param {{number: number, name: string}} step
 * @param {ErrorRecord} stored
 */
function errorOfStep({ number, name }, stored) {
  const record = { ...stored, failedStep: number };
  if (record.errorType === 'Stoke.Cancelled') return new CancelledError(name, record);
  if (record.errorType === 'Fission.Timeout') return new TimeoutError(name, record);
  return new StepError(name, record);
}

/**
 * Returns the record for anything that has been thrown.
 * @param {unknown} error
 * @param {(error: unknown) => string} formatStack
 * @returns {ErrorRecord}
 */
function recordOf(error, formatStack) {
  if (!(error instanceof Error)) return { errorType: 'Error', message: typeof error === 'string' ? error : inspect(error) };
  const stepRecord = records.get(error);
  if (stepRecord) return stepRecord;
  const errorType = error.name === 'Error' ? error.constructor.name : String(error.name);
  return { errorType, message: String(error.message), cause: detailsOf(error), stack: formatStack(error), failedStep: findFailedStep(error) };
}

/**
 * Returns the own properties of an error that are strings, numbers or booleans, such as its code. It returns undefined if there are none.
 * Objects are left out, because a library's error may hold a whole request, with its credentials.
 * @param {Error & {details?: unknown}} error
 */
function detailsOf(error) {
  try {
    encodeJSON(error.details, 'details');
    return error.details;
  } catch {
    const entries = Object.entries(error).filter(([key, value]) => key !== 'name' && ['string', 'number', 'boolean'].includes(typeof value));
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }
}

/**
 * Returns the number of the step whose error is among the causes of an error.
 * @param {any} error
 */
function findFailedStep(error) {
  const maxDepth = 10;
  for (let depth = 0; error && depth < maxDepth; depth++) {
    if (records.has(error)) return records.get(error)?.failedStep;
    error = error.cause ?? error.errors?.[0];
  }
  return undefined;
}

module.exports = { CancelledError, FinalError, StepError, TimeoutError, errorOfStep, recordOf };
