// Media types: their short names, and how they match.
'use strict';

/** @type {Record<string, string>} */
const TYPES = {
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
 * Expands a short name, an extension or a file name. A full type stays as it is.
 * @param {string} name
 */
function expand(name) {
  if (name.includes('/')) return name;
  if (name.startsWith('+')) return `*/*${name}`;
  const short = name.slice(name.lastIndexOf('.') + 1).toLowerCase();
  return Object.hasOwn(TYPES, short) ? TYPES[short] : TYPES.bin;
}

/**
 * A type without its parameters.
 * @param {string} type
 */
function essence(type) {
  return type.split(';', 1)[0].trim().toLowerCase();
}

/**
 * @param {string} pattern A type in which * may stand for a part, or the start of one.
 * @param {string} type
 */
function matches(pattern, type) {
  const parts = type.split('/');
  return pattern.split('/').every((part, i) => (part.startsWith('*') ? parts[i]?.endsWith(part.slice(1)) : part === parts[i]));
}

module.exports = { expand, essence, matches };
