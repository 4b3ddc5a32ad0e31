// Expands the short names of media types, and matches media types against patterns.
'use strict';

/** @type {Record<string, string>} */
const TYPES_BY_SHORT_NAME = {
  bin: 'application/octet-stream',
  css: 'text/css',
  csv: 'text/csv',
  gif: 'image/gif',
  htm: 'text/html',
  html: 'text/html',
  ico: 'image/x-icon',
  jpeg: 'image/jpeg',
  jpg: 'image/jpeg',
  js: 'text/javascript',
  json: 'application/json',
  md: 'text/markdown',
  mjs: 'text/javascript',
  multipart: 'multipart/*',
  pdf: 'application/pdf',
  png: 'image/png',
  svg: 'image/svg+xml',
  text: 'text/plain',
  txt: 'text/plain',
  urlencoded: 'application/x-www-form-urlencoded',
  wasm: 'application/wasm',
  webp: 'image/webp',
  woff2: 'font/woff2',
  xml: 'application/xml',
  zip: 'application/zip',
};

/**
 * Returns the media type for a short name, a file extension or a file name. A full media type is returned unchanged.
 * @param {string} name
 */
function expand(name) {
  if (name.includes('/')) return name;
  if (name.startsWith('+')) return `*/*${name}`;
  const short = name.slice(name.lastIndexOf('.') + 1).toLowerCase();
  return Object.hasOwn(TYPES_BY_SHORT_NAME, short) ? TYPES_BY_SHORT_NAME[short] : TYPES_BY_SHORT_NAME.bin;
}

/**
 * Returns a media type in lower case, without parameters such as the charset.
 * @param {string} type
 */
function stripParameters(type) {
  return type.split(';', 1)[0].trim().toLowerCase();
}

/**
 * Reports whether a media type matches a pattern.
 * @param {string} pattern A media type in which the type or the subtype may start with the wildcard *, as in text/* or application/*+json.
 * @param {string} type
 */
function matches(pattern, type) {
  const parts = type.split('/');
  return pattern.split('/').every((part, i) => (part.startsWith('*') ? parts[i]?.endsWith(part.slice(1)) : part === parts[i]));
}

module.exports = { expand, stripParameters, matches };
