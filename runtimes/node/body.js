// Reads and parses request bodies, for the types that Fission's runtime parses.
'use strict';

const querystring = require('node:querystring');
const { promisify } = require('node:util');
const budget = require('./budget');

/** @typedef {InstanceType<typeof import('./request').Request>} Request */

/** A body that the caller got wrong, or that is too large. */
class BodyError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   * @param {boolean} [isTemporary] Whether the same body may be taken later.
   */
  constructor(status, message, isTemporary = false) {
    super(message);
    this.status = status;
    this.isTemporary = isTemporary;
  }
}

const overLimit = () => new BodyError(413, "the request's body is over BODY_PARSER_LIMIT");
const unaffordable = () => new BodyError(413, "the request's body needs more memory than the function has; stream it, or raise --maxmemory");
const crowdedOut = () => new BodyError(413, "other requests' bodies have the function's memory just now", true);

/**
 * @typedef {object} Parser
 * @property {string[]} types
 * @property {(bytes: Buffer, charset: string) => unknown} parse
 * @property {(bytes: Buffer) => number} cost The memory that parsing takes.
 */

/** @type {Parser[]} */
const PARSERS = [
  { types: ['json', '+json'], parse: (bytes, charset) => (bytes.length > 0 ? JSON.parse(decode(bytes, charset)) : {}), cost: budget.parsingCost },
  { types: ['urlencoded'], parse: (bytes, charset) => querystring.parse(decode(bytes, charset), '&', '=', { maxKeys: 0 }), cost: budget.parsingCost },
  { types: ['text/*'], parse: decode, cost: (bytes) => bytes.length * budget.TEXT_COST },
  { types: ['application/octet-stream'], parse: (bytes) => bytes, cost: () => 0 },
];

/** Large and compressed bodies are inflated and parsed one at a time. This is the last in that line. */
let lastInLine = Promise.resolve();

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
  const parser = PARSERS.find(({ types }) => request.is(types));
  if (chunked && !parser) return;

  response.once('finish', () => request.resume());
  const limit = parser ? parseLimit() : Infinity;
  const bytes = (request.rawBody = await buffer(request, response, limit));
  if (!parser) return;
  const charset = /charset="?([\w-]+)/i.exec(request.headers['content-type'] ?? '')?.[1] ?? 'utf-8';
  const encoding = request.headers['content-encoding']?.toLowerCase() ?? 'identity';
  try {
    if (encoding === 'identity' && parser.cost(bytes) <= budget.NEGLIGIBLE) {
      request.body = parser.parse(bytes, charset);
      return;
    }
    const parsing = lastInLine.then(async () => {
      const plain = await inflate(bytes, encoding, limit);
      await reserveForParsing(response, parser.cost(plain) + (plain === bytes ? 0 : plain.length));
      request.body = parser.parse(plain, charset);
    });
    lastInLine = parsing.catch(() => {});
    await parsing;
  } catch (error) {
    throw error instanceof BodyError ? error : new BodyError(400, `the request's body cannot be parsed: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * Waits until the memory for a parsed body is free, and holds that until the response closes.
 * @param {import('node:http').ServerResponse} response
 * @param {number} cost
 */
async function reserveForParsing(response, cost) {
  if (cost > budget.parsed.size) throw unaffordable();
  await budget.parsed.takeWhenFree(cost);
  if (response.destroyed) {
    budget.parsed.give(cost);
    throw new BodyError(400, 'the caller has gone');
  }
  response.once('close', () => budget.parsed.give(cost));
}

/**
 * Returns what counts the bytes of a body as they come, and says why the instance cannot hold that many.
 * @param {import('node:http').ServerResponse} response
 * @returns {(size: number) => InstanceType<typeof BodyError> | undefined}
 */
function meter(response) {
  let held = 0;
  return (size) => {
    if (size <= budget.NEGLIGIBLE || size === held) return undefined;
    if (size > budget.received.size) return unaffordable();
    if (!budget.received.take(size - held)) return crowdedOut();
    if (held === 0) response.once('close', () => budget.received.give(held));
    held = size;
    return undefined;
  };
}

/**
 * Reads a whole body and puts it back, so that it can still be piped.
 * @param {Request} request
 * @param {import('node:http').ServerResponse} response
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
function buffer(request, response, limit) {
  const length = Number(request.headers['content-length']);
  if (length === 0) return Promise.resolve(Buffer.alloc(0));
  if (length > budget.NEGLIGIBLE && length > budget.received.size) return Promise.reject(unaffordable());
  return new Promise((resolve, reject) => {
    // A large body of known length goes straight to its place, or it would be held twice. Pages take memory only once they are written.
    const whole = length > budget.NEGLIGIBLE ? Buffer.allocUnsafeSlow(length) : undefined;
    /** @type {Buffer[]} */
    const chunks = [];
    let size = 0;
    const hold = meter(response);
    const stop = () => request.off('readable', read).off('error', fail);
    const fail = () => reject(new BodyError(400, "the request's body was cut short"));
    function read() {
      for (let chunk; request.readableLength > 0; size += chunk.length) {
        chunk = request.read();
        if (whole) chunk.copy(whole, size);
        else chunks.push(chunk);
      }
      const refusal = size > limit ? overLimit() : hold(size);
      if (refusal) {
        stop();
        reject(refusal);
      } else if (request.complete) {
        stop();
        const bytes = whole ?? Buffer.concat(chunks.splice(0), size);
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
 * @param {Buffer} bytes
 * @param {string} encoding
 * @param {number} limit
 * @returns {Promise<Buffer>}
 */
async function inflate(bytes, encoding, limit) {
  if (encoding === 'identity') return bytes;
  const zlib = require('node:zlib');
  if (!['br', 'gzip', 'deflate'].includes(encoding)) throw new Error(`unknown Content-Encoding ${encoding}`);
  const decompress = encoding === 'br' ? promisify(zlib.brotliDecompress) : promisify(zlib.unzip);
  const affordable = Math.floor(budget.parsed.size / (budget.TEXT_COST + 1));
  try {
    return await decompress(bytes, { maxOutputLength: Math.max(Math.min(limit, affordable), 1) });
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'ERR_BUFFER_TOO_LARGE') throw error;
    throw limit < affordable ? overLimit() : unaffordable();
  }
}

module.exports = { BodyError, readBody };
