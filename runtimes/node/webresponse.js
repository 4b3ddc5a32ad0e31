// Sends a Response of the Fetch API.
'use strict';

const { once } = require('node:events');
const { setImmediate: nextTurn } = require('node:timers/promises');

/** @typedef {import('node:http').ServerResponse} ServerResponse */

/** These headers describe the connection on which a fetched response arrived, and not the response. */
const CONNECTION_HEADERS = ['connection', 'keep-alive', 'transfer-encoding', 'upgrade', 'trailer'];
/** fetch() decodes a body that has these encodings, but leaves the headers that describe the encoded body. */
const DECODED_BY_FETCH = /^((x-)?gzip|deflate|br)(\s*,\s*((x-)?gzip|deflate|br))*$/i;

/**
 * Reports whether a value is a Response. It does not use the global Response, which is slow to load, and which libraries replace.
 * @param {any} value
 * @returns {value is Response}
 */
function isWebResponse(value) {
  return typeof value?.arrayBuffer === 'function' && typeof value.status === 'number' && typeof value.headers?.get === 'function';
}

/**
 * Reports whether a body lacks the encoding that its header names. That is so if code has copied the headers of a fetched response.
 * @param {unknown} encoding The Content-Encoding header.
 * @param {unknown} start The body, or its first bytes.
 */
function isDecoded(encoding, start) {
  if (!encoding || start === undefined || start === null) return false;
  if (!ArrayBuffer.isView(start)) return DECODED_BY_FETCH.test(String(encoding));
  const bytes = Buffer.from(start.buffer, start.byteOffset, Math.min(start.byteLength, 4096));
  if (bytes.length === 0) return false;
  switch (String(encoding).toLowerCase()) {
    case 'gzip':
    case 'x-gzip':
      return bytes[0] !== 0x1f;
    case 'zstd':
      return bytes[0] !== 0x28;
    case 'deflate':
      return !canDecode('inflateSync', bytes) && !canDecode('inflateRawSync', bytes);
    case 'br':
      return !canDecode('brotliDecompressSync', bytes);
    default:
      return false;
  }
}

/**
 * Reports whether some bytes can be the start of a compressed stream, for the formats that have no signature.
 * @param {'inflateSync' | 'inflateRawSync' | 'brotliDecompressSync'} decoder
 * @param {Buffer} bytes
 */
function canDecode(decoder, bytes) {
  try {
    require('node:zlib')[decoder](bytes, { maxOutputLength: 1 << 16 });
    return true;
  } catch (error) {
    return ['Z_BUF_ERROR', 'ERR_BUFFER_TOO_LARGE'].includes(String(/** @type {NodeJS.ErrnoException} */ (error).code));
  }
}

/** @param {ServerResponse} response */
function removeEncoding(response) {
  response.removeHeader('Content-Encoding');
  if (response.hasHeader('Content-Length')) response.removeHeader('Content-Length');
}

/**
 * Sends a Response. Each chunk of its body is sent as soon as it is produced.
 * @param {ServerResponse} response
 * @param {Response} source
 */
async function sendWebResponse(response, source) {
  if (source.bodyUsed) throw new TypeError("the Response's body has been read already; return a new Response, or read a clone()");
  if (source.type === 'error') throw new TypeError('the function returned Response.error()');
  response.statusCode = source.status;
  for (const [name, value] of source.headers) {
    if (!CONNECTION_HEADERS.includes(name.toLowerCase())) response.appendHeader(name, value);
  }
  const wasFetched = Boolean(source.url);
  if (wasFetched && DECODED_BY_FETCH.test(String(response.getHeader('Content-Encoding')))) removeEncoding(response);
  if (!source.body) {
    response.end();
    return;
  }

  const chunks = source.body[Symbol.asyncIterator] && !source.body.getReader ? readerOf(source.body) : source.body.getReader();
  const cancel = () => void chunks.cancel().catch(() => {});
  response.once('close', cancel);
  if (response.destroyed || response.req.method === 'HEAD') {
    response.end();
    cancel();
    return;
  }
  await sendChunks(response, chunks);
}

/**
 * Gives a Node stream, which is the body of a response from node-fetch, the methods of a web stream's reader.
 * @param {AsyncIterable<any>} stream
 * @returns {Pick<ReadableStreamDefaultReader, 'read' | 'cancel'>}
 */
function readerOf(stream) {
  const iterator = stream[Symbol.asyncIterator]();
  return { read: () => /** @type {any} */ (iterator.next()), cancel: async () => void (await iterator.return?.()) };
}

/**
 * @param {ServerResponse} response
 * @param {Pick<ReadableStreamDefaultReader, 'read'>} chunks
 */
async function sendChunks(response, chunks) {
  const encoding = response.getHeader('Content-Encoding');
  // The headers of a stream must not wait for its first chunk, unless that chunk may change them.
  const flushing = encoding ? undefined : setImmediate(() => response.flushHeaders());
  let chunk = await chunks.read().finally(() => clearImmediate(flushing));
  if (isDecoded(encoding, chunk.value)) removeEncoding(response);

  // A body that is complete at once is sent with its length.
  let next = chunks.read();
  const isComplete = chunk.done || (await Promise.race([next, nextTurn(undefined)]))?.done;
  if (isComplete) {
    response.end(chunk.value);
    return;
  }
  while (!chunk.done && !response.destroyed) {
    if (!response.write(chunk.value)) await drainedOrClosed(response);
    chunk = await next;
    next = chunks.read();
    next.catch(() => {}); // The error is thrown where the read is awaited.
  }
  response.end();
}

/** @param {ServerResponse} response */
async function drainedOrClosed(response) {
  const listening = new AbortController();
  await Promise.race(['drain', 'close'].map((event) => once(response, event, { signal: listening.signal }).catch(() => {})));
  listening.abort();
}

module.exports = { isDecoded, isWebResponse, removeEncoding, sendWebResponse };
