// Calls a function for one request, and sends what it answers.
'use strict';

const { pipeline } = require('node:stream/promises');
const { BodyError, readBody } = require('./body');
const { trace } = require('./errors');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */
/** @typedef {InstanceType<typeof import('./response').Response>} Response */
/** @typedef {{request: Request, response: Response}} Context */
/** @typedef {{status?: number, body?: unknown, headers?: Record<string, string | string[]>}} Result */

/** The most of a stack trace that goes into a header. */
const MAX_TRACE = 4000;
/** Marks an event, which needs no answer. */
const EVENT_HEADER = 'x-fission-invocation-id';
const RESULT_KEYS = ['status', 'body', 'headers'];

/**
 * @param {import('./load').Loaded} loaded
 * @param {Request} request
 * @param {Response} response
 */
async function invoke({ handler, order }, request, response) {
  const context = { request, response };
  const fail = (/** @type {unknown} */ error) => sendFailure(response, trace(error, order));
  let piped = false;
  response.once('pipe', () => (piped = true));
  try {
    await readBody(request, response);
    if (handler.length >= 2) {
      /** @type {(status?: number, body?: unknown, headers?: Result['headers']) => void} */
      const callback = (status, body, headers) => void send(response, { status, body, headers }).catch(fail);
      await handler(context, callback);
      return;
    }
    const result = await handler(context);
    if (response.headersSent || piped) return;
    if (result !== undefined) await send(response, isResult(result) ? result : { body: result });
    else if (request.headers[EVENT_HEADER]) response.sendStatus(204);
    else sendFailure(response, 'the function returned nothing; return { status, body, headers }, or a body');
  } catch (error) {
    if (error instanceof BodyError) refuseBody(request, response, error);
    else fail(error);
  }
}

/**
 * @param {Request} request
 * @param {Response} response
 * @param {InstanceType<typeof BodyError>} error
 */
function refuseBody(request, response, { status, message, isTemporary }) {
  if (status === 413) console.error(`Refused with 413: ${message}`);
  if (isTemporary) response.set('Retry-After', '1');
  // An event is not tried again after a 413.
  response.status(isTemporary && request.headers[EVENT_HEADER] ? 429 : status);
  response.type('text').send(message);
}

/**
 * Tells { status, body, headers } from an object that is itself the body.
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
    // A caller may leave a stream whenever it likes.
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
 * The details go to the log, and into a header that the router shows to the
 * function's owner alone.
 * @param {Response} response
 * @param {string} details
 */
function sendFailure(response, details) {
  console.error(details);
  answerFailure(response, details);
}

/**
 * Answers 500, or breaks off a response that has begun.
 * @param {import('node:http').ServerResponse} response
 * @param {string} details
 * @param {Record<string, string>} [headers]
 */
function answerFailure(response, details, headers) {
  if (response.headersSent) {
    if (!response.writableEnded) response.destroy();
    return;
  }
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  const wellFormed = Buffer.from(details.slice(0, MAX_TRACE)).toString();
  const text = 'Internal Server Error';
  response.writeHead(500, {
    ...headers,
    'X-Stoke-Error': encodeURIComponent(wellFormed),
    'Content-Type': 'text/plain; charset=utf-8',
    'Content-Length': text.length,
  });
  response.end(text);
}

module.exports = { invoke, sendFailure, answerFailure };
