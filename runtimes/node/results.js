// Sends the value that a function returns.
'use strict';

const { pipeline } = require('node:stream/promises');
const { isDecoded, isWebResponse, removeEncoding, sendWebResponse } = require('./webresponse');

/** @typedef {InstanceType<typeof import('./response').Response>} Response */
/** @typedef {{status?: number, body?: unknown, headers?: Record<string, string | string[]>}} Result */

const RESULT_KEYS = ['status', 'body', 'headers'];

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
 * Sends a function's return value: a Response, an object of the form { status, body, headers }, or a body.
 * @param {Response} response
 * @param {unknown} value
 */
function sendValue(response, value) {
  if (isWebResponse(value)) return sendWebResponse(response, value);
  return sendResult(response, isResult(value) ? value : { body: value });
}

/**
 * @param {Response} response
 * @param {Result} result
 */
async function sendResult(response, { status, body, headers }) {
  if (response.headersSent) return;
  if (headers && Symbol.iterator in headers && typeof (/** @type {any} */ (body)?.getReader) === 'function') {
    // These are the parts of a response from fetch().
    await sendWebResponse(response, /** @type {any} */ ({ status: Number(status || 200), body, headers }));
    return;
  }
  if (status) response.status(Number(status));
  if (headers && Symbol.iterator in headers) {
    for (const [name, value] of /** @type {Iterable<[string, string]>} */ (headers)) response.append(name, value);
  } else if (headers) {
    response.set(headers);
  }
  if (!isStream(body)) {
    if (isDecoded(response.getHeader('Content-Encoding'), body)) removeEncoding(response);
    if (response.hasHeader('Transfer-Encoding')) response.removeHeader('Transfer-Encoding');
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

module.exports = { isResult, sendResult, sendValue };
