// Does at build time the work of loading modules that needs none of their code to run. ../precompiled.js uses the result.
//
// Usage: node --experimental-import-meta-resolve main.mjs ROOT RUNTIME_ROOT OUTPUT
//
// ROOT is the top of the code, and RUNTIME_ROOT is the path at which a runtime will find that directory.
//
// It starts from the project's own scripts, and follows each require() and import that names its module in a string.
// The output holds V8's code cache for each CommonJS module, then the index as JSON, and then the index's length.
// Node offers no way to give an ES module a code cache, so ES modules are only searched for the modules that they import.

import fs from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import zlib from 'node:zlib';
import precompiled from '../precompiled.js';

/** @typedef {import('../precompiled.js').Index} Index */

/** How much text is searched and compiled. Node loads the modules beyond this limit as usual. */
const MAX_TEXT_LENGTH = 32 << 20;
const SCRIPT = /\.[cm]?js$/;
// These patterns also match in comments and strings. A false match costs only space.
const REQUIRE = /\brequire\(\s*["'`]([^"'`\n]+)["'`]\s*\)/g;
const IMPORT = /\b(?:from|import)\s*\(?\s*["']([^"'\n]+)["']/g;
const DOC_COMMENT_LINE = /^[ \t]*(\/\*\*.*\*\/[ \t]*|\* @.*)$/gm;
/** Matches code that calls import(), or that may run text which calls it, through eval or a function's constructor. */
const MAY_IMPORT = /\bimport\s*[(/]|\beval\b|\b(Async)?Function\s*\(|=\s*Function\b(?!\.)|\}\s*\)\s*\.constructor\b/;

/**
 * Returns the project's own scripts below a directory.
 * @param {string} directory
 * @returns {string[]}
 */
function listOwnScripts(directory) {
  return fs.readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const entryPath = path.join(directory, entry.name);
    if (entry.name === 'node_modules' || entry.name.startsWith('.')) return [];
    if (entry.isDirectory()) return listOwnScripts(entryPath);
    return entry.isFile() && SCRIPT.test(entry.name) ? [entryPath] : [];
  });
}

/**
 * Resolves each module that a pattern finds in a text. It returns the requests that lead to a file below root, with those files.
 * @param {string} text
 * @param {RegExp} pattern
 * @param {(request: string) => string} resolve
 * @param {string} root
 */
function resolveAll(text, pattern, resolve, root) {
  /** @type {Map<string, string>} */
  const files = new Map();
  for (const [, request] of text.matchAll(pattern)) {
    if (isBuiltin(request) || path.isAbsolute(request)) continue;
    try {
      const file = resolve(request);
      if (file.startsWith(root + path.sep) && fs.statSync(file).isFile()) files.set(request, file);
    } catch {
      // The module is optional, or the match was false. If the request is ever made, Node reports the error.
    }
  }
  return files;
}

/**
 * Reports whether a request could lead to another file, in a program that changes require.extensions.
 * That is so if lib.ts is beside lib.js or lib/index.js.
 * @param {string} request
 * @param {string} file The file that the request leads to by default.
 */
function mayBeShadowed(request, file) {
  const { dir, base, name } = path.parse(file);
  if (path.basename(request) === base) return false;
  return hasOtherExtension(dir, name, base) || (name === 'index' && hasOtherExtension(path.dirname(dir), path.basename(dir), path.basename(dir)));
}

/**
 * Reports whether a directory has an entry, other than knownEntry, that is a name followed by an extension.
 * @param {string} directory
 * @param {string} name
 * @param {string} knownEntry
 */
function hasOtherExtension(directory, name, knownEntry) {
  return fs.readdirSync(directory).some((entry) => entry !== knownEntry && entry.startsWith(name) && path.parse(entry).name === name);
}

/**
 * Returns V8's code cache for a module. It is empty if the module would not work from a cache, and undefined if the text is not valid CommonJS.
 * @param {string} text
 * @param {string} runtimeFilename
 */
function makeCodeCache(text, runtimeFilename) {
  try {
    const { cachedData } = precompiled.compileModule(text, runtimeFilename, { produceCachedData: true });
    const worksFromCache = precompiled.isNode22Point8OrLater || !MAY_IMPORT.test(text.replace(DOC_COMMENT_LINE, ''));
    return worksFromCache ? cachedData : Buffer.alloc(0);
  } catch {
    return undefined;
  }
}

/**
 * Returns the bytes of the output, in pieces.
 * @param {string} root
 * @param {string} runtimeRoot
 */
function precompile(root, runtimeRoot) {
  /** @type {Index} */
  const index = { node: process.version, root: runtimeRoot, modules: {} };
  const pieces = [];
  let offset = 0;
  let textLength = 0;
  // The loop also visits the files that it adds to the set.
  const files = new Set(listOwnScripts(root));
  for (const file of files) {
    const size = fs.statSync(file).size;
    if (!SCRIPT.test(file) || textLength + size > MAX_TEXT_LENGTH) continue;
    textLength += size;
    const text = fs.readFileSync(file, 'utf8');
    const required = resolveAll(text, REQUIRE, createRequire(file).resolve, root);
    const imported = resolveAll(text, IMPORT, (request) => fileURLToPath(import.meta.resolve(request, pathToFileURL(file))), root);
    for (const dependency of [...required.values(), ...imported.values()]) files.add(dependency);

    const name = path.relative(root, file);
    const codeCache = makeCodeCache(text, path.join(runtimeRoot, name));
    if (!codeCache) continue;
    const certain = [...required].filter(([request, target]) => !mayBeShadowed(request, target));
    const resolved = Object.fromEntries(certain.map(([request, target]) => [request, path.relative(root, target)]));
    index.modules[name] = { crc: zlib.crc32(text), offset, length: codeCache.length, resolved };
    pieces.push(codeCache);
    offset += codeCache.length;
  }

  const encodedIndex = Buffer.from(JSON.stringify(index));
  const trailer = Buffer.alloc(precompiled.TRAILER_LENGTH);
  trailer.writeUInt32BE(encodedIndex.length);
  return [...pieces, encodedIndex, trailer];
}

const [root, runtimeRoot, output] = process.argv.slice(2);
if (precompiled.isSupported) fs.writeFileSync(output, Buffer.concat(precompile(fs.realpathSync(root), runtimeRoot)));
