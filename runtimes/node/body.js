// Reads and parses request bodies, for the types that Fission's runtime parses.
'use strict';

const querystring = require('node:querystring');
const { promisify } = require('node:util');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */

/** The most that a compressed body may grow to when no limit is set. */
const MAX_INFLATED = 100 << 20;

/** A body that the caller got wrong. */
class BodyError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @type {[string[], (bytes: Buffer, charset: string) => unknown][]} */
const PARSERS = [
  [['json', '+json'], (bytes, charset) => (bytes.length > 0 ? JSON.parse(decode(bytes, charset)) : {})],
  [['urlencoded'], (bytes, charset) => querystring.parse(decode(bytes, charset), '&', '=', { maxKeys: 0 })],
  [['text/*'], decode],
  [['application/octet-stream'], (bytes) => bytes],
];

/**
 * @param {Buffer} bytes
 * @param {string} charset
 */
function decode(bytes, charset) {
  return new TextDecoder(charset).decode(bytes);
}

/** BODY_PARSER_LIMIT in bytes. The router has a limit of its own. */
function parseLimit() {
  const size = /^([\d.]+)\s*([kmg]?)b?$/i.exec(process.env.BODY_PARSER_LIMIT ?? '');
  return size ? Math.floor(Number(size[1]) * 1024 ** ['', 'k', 'm', 'g'].indexOf(size[2].toLowerCase())) : Infinity;
}

/**
 * Sets request.rawBody and request.body. A body of unknown length and a type
 * that is not parsed is left for the function to read as it arrives.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 */
async function readBody(request, response) {
  const chunked = 'transfer-encoding' in request.headers;
  if (!chunked && !('content-length' in request.headers)) {
    request.rawBody = Buffer.alloc(0);
    return;
  }
  const parse = PARSERS.find(([types]) => request.is(types))?.[1];
  if (chunked && !parse) return;

  response.once('finish', () => request.resume());
  const limit = parse ? parseLimit() : Infinity;
  request.rawBody = await buffer(request, limit);
  if (!parse) return;
  try {
    const charset = /charset="?([\w-]+)/i.exec(request.headers['content-type'] ?? '')?.[1] ?? 'utf-8';
    request.body = parse(await inflate(request, request.rawBody, limit), charset);
  } catch (error) {
    throw new BodyError(400, `the request's body cannot be parsed: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * Reads a whole body and puts it back, so that it can still be piped.
 * @param {Request} request
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
function buffer(request, limit) {
  if (request.headers['content-length'] === '0') return Promise.resolve(Buffer.alloc(0));
  return new Promise((resolve, reject) => {
    /** @type {Buffer[]} */
    const chunks = [];
    let size = 0;
    const stop = () => request.off('readable', read).off('error', fail);
    const fail = () => reject(new BodyError(400, "the request's body was cut short"));
    function read() {
      for (let chunk; request.readableLength > 0; size += chunk.length) chunks.push((chunk = request.read()));
      if (size > limit) {
        stop();
        reject(new BodyError(413, "the request's body is over BODY_PARSER_LIMIT"));
      } else if (request.complete) {
        stop();
        const bytes = Buffer.concat(chunks, size);
        if (size > 0) request.unshift(bytes); // in this tick, before the stream can end
        resolve(bytes);
      }
    }
    // Reading past the end would end the stream before the function listens. A
    // 'readable' listener does just that to an empty body, unless a read is pending.
    request.read(0);
    request.on('readable', read).on('error', fail);
  });
}

/**
 * @param {Request} request
 * @param {Buffer} bytes
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
async function inflate(request, bytes, limit) {
  const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
  if (encoding === 'identity') return bytes;
  const zlib = require('node:zlib');
  const options = { maxOutputLength: Math.min(limit, MAX_INFLATED) };
  if (encoding === 'br') return promisify(zlib.brotliDecompress)(bytes, options);
  if (encoding === 'gzip' || encoding === 'deflate') return promisify(zlib.unzip)(bytes, options);
  throw new Error(`unknown Content-Encoding ${encoding}`);
}

module.exports = { BodyError, readBody };
