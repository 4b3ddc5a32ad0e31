// The members of Express's request that functions commonly use.
'use strict';

const http = require('node:http');
const querystring = require('node:querystring');
const media = require('./media');

const PARAMS = 'x-fission-params-';

class Request extends http.IncomingMessage {
  /** @type {unknown} The parsed body. */
  body;
  /** @type {Buffer | undefined} The body as it was sent, for checking signatures. */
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
    return name === 'referer' || name === 'referrer' ? (this.headers.referer ?? this.headers.referrer) : this.headers[name];
  }

  /** @param {string} name */
  header(name) {
    return this.get(name);
  }

  get path() {
    return String(this.url).split('?', 1)[0];
  }

  get query() {
    return (this.#query ??= querystring.parse(String(this.url).slice(this.path.length + 1)));
  }

  set query(value) {
    this.#query = value;
  }

  /** The route's variables. */
  get params() {
    return (this.#params ??= Object.fromEntries(
      this.rawHeaders.flatMap((name, i) =>
        i % 2 === 0 && name.toLowerCase().startsWith(PARAMS)
          ? [[name.slice(PARAMS.length), Buffer.from(this.rawHeaders[i + 1], 'latin1').toString()]]
          : [],
      ),
    ));
  }

  set params(value) {
    this.#params = value;
  }

  get originalUrl() {
    return this.get('x-fission-full-url') ?? this.url;
  }

  /** The route's prefix, if it was cut from the path. */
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

  /** The address that the router or a trusted proxy saw, which a caller cannot forge. */
  get ip() {
    return this.ips[0] ?? this.socket.remoteAddress;
  }

  get xhr() {
    return String(this.get('x-requested-with')).toLowerCase() === 'xmlhttprequest';
  }

  /**
   * Which of the types the body has, or false.
   * @param {(string | string[])[]} types
   */
  is(...types) {
    const actual = media.essence(this.headers['content-type'] ?? '');
    const found = actual && types.flat().find((type) => media.matches(media.expand(type), actual));
    if (!found) return false;
    return /[*+]/.test(found) ? actual : found;
  }

  /**
   * Which of the types the caller likes best, or false.
   * @param {(string | string[])[]} types
   */
  accepts(...types) {
    const ranges = (this.headers.accept || '*/*')
      .split(',')
      .map((range) => ({ type: media.essence(range), quality: Number(/;\s*q=([\d.]+)/.exec(range)?.[1] ?? 1) }))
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

module.exports = { Request };
