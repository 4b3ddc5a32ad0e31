// Calls the user's function for one request, in whichever form the function has.
'use strict';

const { BodyError } = require('./body');
const { formatStackTrace } = require('./errors');
const { logAndSendServerError, refuseBody } = require('./failures');
const { StyleError } = require('./forms/mistakes');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */
/** @typedef {InstanceType<typeof import('./response').Response>} Response */

/**
 * Calls the function, and sends an error response if the call fails.
 * @param {import('./load').LoadedFunction} loaded
 * @param {Request} request
 * @param {Response} response
 */
async function invoke({ serve, loadRequest }, request, response) {
  /** @param {unknown} error */
  function fail(error) {
    if (error instanceof BodyError) refuseBody(request, response, error);
    else if (!(error instanceof StyleError)) logAndSendServerError(response, formatStackTrace(error, loadRequest));
  }
  try {
    await serve(request, response, fail);
  } catch (error) {
    fail(error);
  }
}

module.exports = { invoke };
