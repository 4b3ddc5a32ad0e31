// The response object that a function receives. It implements the commonly used parts of Express's response API.
'use strict';

const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const media = require('./media');

/** @typedef {string | number | readonly string[]} HeaderValue */

/**
 * @typedef {object} CookieOptions
 * @property {string} [path]
 * @property {string} [domain]
 * @property {number} [maxAge] The cookie's lifetime in milliseconds.
 * @property {Date} [expires]
 * @property {boolean} [httpOnly]
 * @property {boolean} [secure]
 * @property {boolean | string} [sameSite]
 */

/** @extends {http.ServerResponse<any>} */
class Response extends http.ServerResponse {
  /** @type {Record<string, unknown>} */
  locals = {};

  /** @param {number} code */
  status(code) {
    this.statusCode = code;
    return this;
  }

  /** @param {number} code */
  sendStatus(code) {
    return this.status(code).type('text').send(http.STATUS_CODES[code] ?? String(code));
  }

  /**
   * @param {string | Record<string, HeaderValue>} name A header name, or an object that maps header names to values.
   * @param {HeaderValue} [value]
   */
  set(name, value = '') {
    const entries = typeof name === 'string' ? [/** @type {const} */ ([name, value])] : Object.entries(name);
    for (const [key, item] of entries) {
      this.setHeader(key, Array.isArray(item) ? item.map(String) : String(item));
    }
    return this;
  }

  /**
   * @param {string | Record<string, HeaderValue>} name
   * @param {HeaderValue} [value]
   */
  header(name, value) {
    return this.set(name, value);
  }

  /** @param {string} name */
  get(name) {
    return this.getHeader(name);
  }

  /**
   * @param {string} name
   * @param {HeaderValue} value
   */
  append(name, value) {
    return this.set(name, [this.get(name) ?? [], value].flat().map(String));
  }

  /** @param {string} name */
  vary(name) {
    return this.append('Vary', name);
  }

  /** @param {string} type A media type, a short name such as 'json', or a file extension. */
  type(type) {
    return this.set('Content-Type', media.expand(type));
  }

  /** @param {string} type */
  contentType(type) {
    return this.type(type);
  }

  /**
   * Sends the body and ends the response.
   * Bytes are sent unchanged, a string is sent as HTML by default, and any other value is sent as JSON.
   * @param {unknown} [body]
   * @returns {this}
   */
  send(body) {
    const type = this.get('Content-Type');
    if (typeof body === 'string') {
      const given = String(type ?? 'text/html');
      this.setHeader('Content-Type', /charset=/i.test(given) ? given : `${given}; charset=utf-8`);
    } else if (ArrayBuffer.isView(body)) {
      if (!type) this.type('bin');
      body = Buffer.from(body.buffer, body.byteOffset, body.byteLength);
    } else if (body !== undefined && body !== null) {
      return this.json(body);
    }

    const content = /** @type {string | Buffer} */ (body ?? '');
    if (this.statusCode === 204 || this.statusCode === 304) {
      this.removeHeader('Content-Type');
      this.removeHeader('Content-Length');
      return this.end();
    }
    this.setHeader('Content-Length', Buffer.byteLength(content));
    return this.end(content);
  }

  /** @param {unknown} value */
  json(value) {
    if (!this.get('Content-Type')) this.type('json');
    return this.send(JSON.stringify(value));
  }

  /**
   * Sends a file. If options.root is set, the name is resolved inside that directory and cannot escape it.
   * @param {string} name
   * @param {{root?: string}} [options]
   */
  sendFile(name, { root } = {}) {
    const file = root ? path.join(root, path.join('/', name)) : name;
    if (name.includes('\0') || (!root && name.split('/').includes('..'))) {
      this.sendStatus(403);
      return;
    }
    fs.stat(file, (error, stat) => {
      if (error || !stat.isFile()) {
        this.sendStatus(404);
        return;
      }
      if (!this.get('Content-Type')) this.type(path.basename(file));
      this.setHeader('Content-Length', stat.size);
      require('node:stream').pipeline(fs.createReadStream(file), this, () => {});
    });
    // The 'pipe' event signals to invoke() that a response is coming, although no headers have been sent yet.
    this.emit('pipe');
  }

  /** @param {string} [filename] */
  attachment(filename) {
    if (!filename) return this.set('Content-Disposition', 'attachment');
    const name = path.basename(filename);
    const isPlainName = /^[\w .-]+$/.test(name);
    const encoded = encodeURIComponent(name).replace(/['()*]/g, (c) => `%${c.charCodeAt(0).toString(16)}`);
    const disposition = isPlainName ? `attachment; filename="${name}"` : `attachment; filename*=UTF-8''${encoded}`;
    return this.type(name).set('Content-Disposition', disposition);
  }

  /** @param {string} url */
  location(url) {
    return this.set('Location', url.replace(/[^\x21-\x7e]+/g, encodeURIComponent));
  }

  /**
   * @param {number | string} statusOrURL
   * @param {string} [url]
   */
  redirect(statusOrURL, url) {
    this.status(url === undefined ? 302 : Number(statusOrURL)).location(url ?? String(statusOrURL));
    return this.type('text').send(`${http.STATUS_CODES[this.statusCode]}. Redirecting to ${this.get('Location')}`);
  }

  /**
   * @param {string} name
   * @param {unknown} value
   * @param {CookieOptions} [options]
   */
  cookie(name, value, options = {}) {
    const { path = '/', domain, maxAge, httpOnly, secure, sameSite } = options;
    const expires = maxAge === undefined ? options.expires : new Date(Date.now() + maxAge);
    const site = sameSite === true ? 'strict' : sameSite;
    const parts = [
      `${name}=${encodeURIComponent(typeof value === 'object' ? `j:${JSON.stringify(value)}` : String(value))}`,
      maxAge !== undefined && `Max-Age=${Math.floor(maxAge / 1000)}`,
      domain && `Domain=${domain}`,
      `Path=${path}`,
      expires && `Expires=${expires.toUTCString()}`,
      httpOnly && 'HttpOnly',
      secure && 'Secure',
      site && `SameSite=${site[0].toUpperCase()}${site.slice(1)}`,
    ].filter((part) => typeof part === 'string');
    if (parts.some((part) => part.includes(';'))) throw new TypeError("a cookie's name and options cannot hold ';'");
    return this.append('Set-Cookie', parts.join('; '));
  }

  /**
   * @param {string} name
   * @param {CookieOptions} [options]
   */
  clearCookie(name, options) {
    return this.cookie(name, '', { ...options, maxAge: undefined, expires: new Date(0) });
  }
}

module.exports = { Response };
