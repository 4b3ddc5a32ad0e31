// The request object that a function receives. It implements the commonly used parts of Express's request API.
'use strict';

const http = require('node:http');
const querystring = require('node:querystring');
const media = require('./media');

const PARAM_HEADER_PREFIX = 'x-fission-params-';

class Request extends http.IncomingMessage {
  /** @type {unknown} The parsed body. */
  body;
  /** @type {Buffer | undefined} The body's bytes exactly as they were sent. A function needs them to verify a signature. */
  rawBody;
  /** @type {querystring.ParsedUrlQuery | undefined} */
  #query;
  /** @type {Record<string, string> | undefined} */
  #params;

  /**
   * @param {string} name
   * @returns {string | string[] | undefined}
   */
  get(name) {
    name = name.toLowerCase();
    if (name === 'referer' || name === 'referrer') return this.headers.referer ?? this.headers.referrer;
    return this.headers[name];
  }

  /** @param {string} name */
  header(name) {
    return this.get(name);
  }

  get path() {
    return String(this.url).split('?', 1)[0];
  }

  get query() {
    this.#query ??= querystring.parse(String(this.url).slice(this.path.length + 1));
    return this.#query;
  }

  set query(value) {
    this.#query = value;
  }

  /** The values of the route's path parameters. The router sends each parameter in an X-Fission-Params-NAME header. */
  get params() {
    this.#params ??= parseRouteParams(this.rawHeaders);
    return this.#params;
  }

  set params(value) {
    this.#params = value;
  }

  get originalUrl() {
    return this.get('x-fission-full-url') ?? this.url;
  }

  /** The route prefix that the router removed from the path, or '' if it removed nothing. */
  get baseUrl() {
    return this.get('x-stoke-prefix') ?? '';
  }

  get host() {
    return this.headers.host;
  }

  get hostname() {
    return this.headers.host?.replace(/:\d+$/, '');
  }

  get protocol() {
    return String(this.get('x-forwarded-proto') ?? 'http').split(',', 1)[0];
  }

  get secure() {
    return this.protocol === 'https';
  }

  get ips() {
    return String(this.get('x-forwarded-for') ?? '').split(/\s*,\s*/).filter(Boolean);
  }

  /** The client's IP address, as the router or a trusted proxy saw it. A caller cannot forge this address. */
  get ip() {
    return this.ips[0] ?? this.socket.remoteAddress;
  }

  get xhr() {
    return String(this.get('x-requested-with')).toLowerCase() === 'xmlhttprequest';
  }

  /**
   * Returns the first of the given types that matches the request's Content-Type, or false if none matches.
   * If the matching type is a pattern, it returns the actual Content-Type.
   * @param {(string | string[])[]} types
   */
  is(...types) {
    const actual = media.stripParameters(this.headers['content-type'] ?? '');
    const found = actual && types.flat().find((type) => media.matches(media.expand(type), actual));
    if (!found) return false;
    return /[*+]/.test(found) ? actual : found;
  }

  /**
   * Returns the given type that the request's Accept header ranks highest, or false if none is acceptable.
   * With no arguments, it returns all accepted types in order of preference.
   * @param {(string | string[])[]} types
   */
  accepts(...types) {
    const ranges = (this.headers.accept || '*/*')
      .split(',')
      .map((range) => ({ type: media.stripParameters(range), quality: Number(/;\s*q=([\d.]+)/.exec(range)?.[1] ?? 1) }))
      .filter(({ quality }) => quality > 0)
      .sort((a, b) => b.quality - a.quality);
    if (types.length === 0) return ranges.map(({ type }) => type);
    for (const range of ranges) {
      const found = types.flat().find((type) => media.matches(range.type, media.expand(type)));
      if (found) return found;
    }
    return false;
  }
}

/**
 * Extracts the route's path parameters from a request's raw headers, which keep the case of the parameters' names.
 * @param {string[]} rawHeaders Header names and values, alternating.
 * @returns {Record<string, string>}
 */
function parseRouteParams(rawHeaders) {
  const entries = [];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const header = rawHeaders[i];
    if (!header.toLowerCase().startsWith(PARAM_HEADER_PREFIX)) continue;
    // Node decodes header values as Latin-1, but the router sends parameters in UTF-8.
    const value = Buffer.from(rawHeaders[i + 1], 'latin1').toString();
    entries.push([header.slice(PARAM_HEADER_PREFIX.length), value]);
  }
  return Object.fromEntries(entries);
}

module.exports = { Request };
