// Sends the responses for requests that have failed.
'use strict';

/** @typedef {InstanceType<typeof import('./request').Request>} Request */
/** @typedef {InstanceType<typeof import('./response').Response>} Response */

/** The maximum number of characters of a stack trace that are sent in the X-Stoke-Error header. */
const MAX_TRACE_LENGTH = 4000;
/** This header is set on requests that deliver an event. */
const EVENT_HEADER = 'x-fission-invocation-id';

/**
 * Sends the error response for a body that could not be read or parsed.
 * @param {Request} request
 * @param {Response} response
 * @param {InstanceType<typeof import('./body').BodyError>} error
 */
function refuseBody(request, response, { status, message, isTemporary }) {
  if (status === 413) console.error(`Refused with 413: ${message}`);
  if (isTemporary) response.set('Retry-After', '1');
  // Stoke does not retry an event after a 413, so an event that is refused temporarily gets a 429.
  response.status(isTemporary && request.headers[EVENT_HEADER] ? 429 : status);
  response.type('text').send(message);
}

/**
 * Logs the details of a function's failure, and sends a 500 response.
 * @param {import('node:http').ServerResponse} response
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

module.exports = { EVENT_HEADER, logAndSendServerError, refuseBody, sendServerError };
