// Fission's form: the function takes { request, response }, and returns its result or passes it to a callback.
'use strict';

const { readBody } = require('../body');
const { EVENT_HEADER, logAndSendServerError } = require('../failures');
const { sendResult, sendValue } = require('../results');
const { isWebResponse } = require('../webresponse');
const { isLambdaResult, sendLambdaResult } = require('./lambdaresult');
const { GuardedContext, guardCallback, readSecondArgumentUse, refuseNodeStyle, warnIfSilent } = require('./mistakes');

/** @typedef {InstanceType<typeof import('../request').Request>} Request */
/** @typedef {InstanceType<typeof import('../response').Response>} Response */
/** @typedef {{request: Request, response: Response}} Context */

/**
 * @param {Function} handler
 * @param {boolean} isCertain Whether the user has named this form. If not, the function may turn out to have another form.
 * @returns {import('.').Form}
 */
function fissionForm(handler, isCertain) {
  const takesCallback = handler.length >= 2;
  const use = isCertain ? { mayCallBack: takesCallback, properties: [] } : readSecondArgumentUse(handler);
  const respondsByPromise = !use.mayCallBack;

  /** @type {import('.').Serve} */
  async function serve(request, response, fail) {
    refuseNodeStyle(use, response);
    const isResponding = watchForResponse(response);
    await readBody(request, response);
    /** @type {unknown[]} */
    const args = [isCertain ? { request, response } : new GuardedContext(request, response)];
    if (takesCallback) {
      const callback = newCallback(response, fail);
      args.push(isCertain ? callback : guardCallback(callback, response));
    }
    const result = await handler(...args);
    if (isResponding()) return;
    if (!isCertain && isLambdaResult(result)) sendLambdaResult(response, result);
    else if (respondsByPromise || isWebResponse(result)) await sendReturned(request, response, result, takesCallback);
    else if (!isCertain) warnIfSilent(response, result);
  }
  return { description: 'the function', serve, respondsByPromise, webSocketHandler: handler };
}

/**
 * Returns a function that reports whether the function has begun to write the response itself.
 * @param {Response} response
 */
function watchForResponse(response) {
  let isPiped = false;
  response.once('pipe', () => (isPiped = true));
  return () => response.headersSent || isPiped;
}

/**
 * Returns the callback that a function with two parameters gets.
 * @param {Response} response
 * @param {(error: unknown) => void} fail
 * @returns {(status?: number, body?: unknown, headers?: import('../results').Result['headers']) => void}
 */
function newCallback(response, fail) {
  return (status, body, headers) => void sendResult(response, { status, body, headers }).catch(fail);
}

/**
 * Sends what a function has returned. A function that handles an event may return nothing.
 * @param {Request} request
 * @param {Response} response
 * @param {unknown} result
 * @param {boolean} mayRespondLater Whether a function that returns nothing may still write to the response.
 */
async function sendReturned(request, response, result, mayRespondLater) {
  if (result !== undefined) await sendValue(response, result);
  else if (mayRespondLater) warnIfSilent(response);
  else if (request.headers[EVENT_HEADER]) response.sendStatus(204);
  else logAndSendServerError(response, 'the function returned nothing; return { status, body, headers }, or a body');
}

module.exports = { fissionForm, newCallback, sendReturned, watchForResponse };
