// Calls the user's function for one request, and sends the function's result as the response.
'use strict';

const { pipeline } = require('node:stream/promises');
const { BodyError, readBody } = require('./body');
const { formatStackTrace } = require('./errors');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */
/** @typedef {InstanceType<typeof import('./response').Response>} Response */
/** @typedef {{request: Request, response: Response}} Context */
/** @typedef {{status?: number, body?: unknown, headers?: Record<string, string | string[]>}} Result */

/** The maximum number of characters of a stack trace that are sent in the X-Stoke-Error header. */
const MAX_TRACE_LENGTH = 4000;
/** This header is set on requests that deliver an event. A function that handles an event may return nothing. */
const EVENT_HEADER = 'x-fission-invocation-id';
const RESULT_KEYS = ['status', 'body', 'headers'];

/**
 * Reads the request's body, calls the function, and sends the result.
 * A function with two or more parameters responds through a callback. Any other function returns its result.
 * @param {import('./load').LoadedFunction} loaded
 * @param {Request} request
 * @param {Response} response
 */
async function invoke({ handler, loadRequest }, request, response) {
  const context = { request, response };
  const fail = (/** @type {unknown} */ error) => logAndSendServerError(response, formatStackTrace(error, loadRequest));
  let isPiped = false;
  response.once('pipe', () => (isPiped = true));
  try {
    await readBody(request, response);
    if (handler.length >= 2) {
      /** @type {(status?: number, body?: unknown, headers?: Result['headers']) => void} */
      const callback = (status, body, headers) => void send(response, { status, body, headers }).catch(fail);
      await handler(context, callback);
      return;
    }
    const result = await handler(context);
    if (response.headersSent || isPiped) return;
    if (result !== undefined) await send(response, isResult(result) ? result : { body: result });
    else if (request.headers[EVENT_HEADER]) response.sendStatus(204);
    else logAndSendServerError(response, 'the function returned nothing; return { status, body, headers }, or a body');
  } catch (error) {
    if (error instanceof BodyError) refuseBody(request, response, error);
    else fail(error);
  }
}

/**
 * Sends the error response for a body that could not be read or parsed.
 * @param {Request} request
 * @param {Response} response
 * @param {InstanceType<typeof BodyError>} error
 */
function refuseBody(request, response, { status, message, isTemporary }) {
  if (status === 413) console.error(`Refused with 413: ${message}`);
  if (isTemporary) response.set('Retry-After', '1');
  // Stoke does not retry an event after a 413, so an event that is refused temporarily gets a 429.
  response.status(isTemporary && request.headers[EVENT_HEADER] ? 429 : status);
  response.type('text').send(message);
}

/**
 * Reports whether a function's return value has the form { status, body, headers }. Any other value is sent as the body.
 * @param {any} value
 * @returns {value is Result}
 */
function isResult(value) {
  if (typeof value !== 'object' || value === null) return false;
  if (value.status !== undefined) return /^\d{3}$/.test(String(value.status));
  return ('body' in value || 'headers' in value) && Object.keys(value).every((key) => RESULT_KEYS.includes(key));
}

/**
 * @param {Response} response
 * @param {Result} result
 */
async function send(response, { status, body, headers }) {
  if (response.headersSent) return;
  if (status) response.status(Number(status));
  if (headers && Symbol.iterator in headers) {
    for (const [name, value] of /** @type {Iterable<[string, string]>} */ (headers)) response.append(name, value);
  } else if (headers) {
    response.set(headers);
  }
  if (!isStream(body)) {
    response.send(body);
    return;
  }
  response.flushHeaders();
  try {
    await pipeline(body, response);
  } catch (error) {
    // A caller that disconnects during a streamed response is not a failure of the function.
    if (/** @type {NodeJS.ErrnoException} */ (error)?.code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error;
  }
}

/**
 * @param {any} body
 * @returns {body is NodeJS.ReadableStream}
 */
function isStream(body) {
  return typeof body?.pipe === 'function' || typeof body?.[Symbol.asyncIterator] === 'function';
}

/**
 * Logs the details of a function's failure, and sends a 500 response.
 * @param {Response} response
 * @param {string} details
 */
function logAndSendServerError(response, details) {
  console.error(details);
  sendServerError(response, details);
}

/**
 * Sends a 500 response, or aborts the connection if an unfinished response has already started.
 * The details go in the X-Stoke-Error header, which the router shows only to the function's owner.
 * @param {import('node:http').ServerResponse} response
 * @param {string} details
 * @param {Record<string, string>} [headers]
 */
function sendServerError(response, details, headers) {
  if (response.headersSent) {
    if (!response.writableEnded) response.destroy();
    return;
  }
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  // Passing the text through a Buffer replaces unpaired surrogates, on which encodeURIComponent would throw.
  const wellFormed = Buffer.from(details.slice(0, MAX_TRACE_LENGTH)).toString();
  const text = 'Internal Server Error';
  response.writeHead(500, {
    ...headers,
    'X-Stoke-Error': encodeURIComponent(wellFormed),
    'Content-Type': 'text/plain; charset=utf-8',
    'Content-Length': text.length,
  });
  response.end(text);
}

module.exports = { invoke, logAndSendServerError, sendServerError };
