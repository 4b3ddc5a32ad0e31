// Loads CommonJS modules with the work that their build has done in advance: V8's code cache, and the result of each require().
//
// Modules still load one by one, in their own order, from their own files. Node compiles any module whose text differs from
// the text that the build saw, and resolves any request that the build did not. precompile/main.mjs describes the file's format.
'use strict';

const fs = require('node:fs');
const Module = /** @type {any} */ (require('node:module'));
const path = require('node:path');
const vm = require('node:vm');
const zlib = require('node:zlib');

/**
 * @typedef {object} Entry What the build has recorded about one module.
 * @property {number} crc The CRC-32 of the module's text.
 * @property {number} offset The position of the module's code cache in the file.
 * @property {number} length The length of the code cache. It is 0 if Node must compile the module.
 * @property {Record<string, string>} resolved Maps each request of the module to a file, relative to the top of the code.
 */

/**
 * @typedef {object} Index
 * @property {string} node The version of Node that made the file.
 * @property {string} root The path at which the build has expected the code to run.
 * @property {Record<string, Entry>} modules Each key is a path relative to the top of the code.
 */

/** The parameters of the function that Node wraps around a CommonJS module. */
const PARAMETERS = ['exports', 'require', 'module', '__filename', '__dirname'];
/** The file ends with the length of its index, in this many bytes. */
const TRAILER_LENGTH = 4;
/** Matches a NODE_OPTIONS that only sizes the heap. Any other option may change how modules are resolved or compiled. */
const ONLY_HEAP_OPTIONS = /^(\s*--max[-_](old|semi)[-_]space[-_]size=\d+)*\s*$/;
const RELATIVE_REQUEST = /^\.\.?(\/|$)/;

// These are saved before any of the function's code can replace them.
const defaultNodeModulePaths = Module._nodeModulePaths;
const DEFAULT_GLOBAL_PATHS = [...Module.globalPaths];

const IMPORT_LOADER = vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER;
/** Node has all that this file needs from version 20.15. */
const isSupported = Boolean(IMPORT_LOADER && zlib.crc32);
/**
 * Before Node 22.8, a function from a code cache keeps the file name that it was first compiled with, and cannot call import().
 * enableCompileCache was added in that version.
 */
const isNode22Point8OrLater = Boolean(Module.enableCompileCache);

/**
 * Compiles a module's text as Node does, and runs none of it.
 * @param {string} text
 * @param {string} filename
 * @param {{cachedData?: Buffer, produceCachedData?: boolean}} cacheOptions
 * @returns {Function & {cachedData?: Buffer, cachedDataRejected?: boolean}}
 */
function compileModule(text, filename, cacheOptions) {
  return vm.compileFunction(text, PARAMETERS, { filename, importModuleDynamically: IMPORT_LOADER, ...cacheOptions });
}

/**
 * Makes require() use a build's precompiled file, unless this process differs from the process that made the file.
 * @param {string} file
 * @param {string} root The top of the code.
 */
function usePrecompiled(file, root) {
  const { NODE_OPTIONS = '', NODE_PRESERVE_SYMLINKS, NODE_V8_COVERAGE, STOKE_INSPECT } = process.env;
  if (!isSupported || !ONLY_HEAP_OPTIONS.test(NODE_OPTIONS) || NODE_PRESERVE_SYMLINKS || NODE_V8_COVERAGE || STOKE_INSPECT) return;
  const fd = fs.openSync(file, 'r');
  const index = readIndex(fd);
  if (index.node !== process.version) {
    fs.closeSync(fd);
    return;
  }
  hideImportLoaderWarning();
  replaceCompile(fd, index, fs.realpathSync.native(root) + path.sep);
}

/**
 * @param {number} fd
 * @returns {Index}
 */
function readIndex(fd) {
  const indexEnd = fs.fstatSync(fd).size - TRAILER_LENGTH;
  const length = readBytes(fd, indexEnd, TRAILER_LENGTH).readUInt32BE();
  return JSON.parse(readBytes(fd, indexEnd - length, length).toString());
}

/**
 * @param {number} fd
 * @param {number} offset
 * @param {number} length
 */
function readBytes(fd, offset, length) {
  const bytes = Buffer.allocUnsafeSlow(length);
  return bytes.subarray(0, fs.readSync(fd, bytes, 0, length, offset));
}

/** Hides the warning that Node prints for the first import() in a module from compileModule. Node's own modules get the same loader with no warning. */
function hideImportLoaderWarning() {
  const emitWarning = /** @type {(...args: any[]) => void} */ (process.emitWarning);
  process.emitWarning = (/** @type {any[]} */ ...args) => {
    const isAboutLoader = typeof args[0] === 'string' && args[0].startsWith('vm.USE_MAIN_CONTEXT_DEFAULT_LOADER');
    if (!isAboutLoader) emitWarning.apply(process, args);
  };
}

/**
 * Replaces the last step of loading a module, which is to compile and run its text. Hooks that change the text come before that step.
 * @param {number} fd
 * @param {Index} index
 * @param {string} rootPrefix The real path of the top of the code, with a final slash.
 */
function replaceCompile(fd, index, rootPrefix) {
  const compileWithNode = Module.prototype._compile;
  const defaultWrapper = Module.wrap('');
  const hasRightFilenames = isNode22Point8OrLater || rootPrefix === index.root + path.sep;
  /**
   * @this {NodeJS.Module}
   * @param {string} text
   * @param {string} filename
   * @param {string | undefined} format
   */
  Module.prototype._compile = function (text, filename, format) {
    const entry = filename?.startsWith(rootPrefix) && index.modules[filename.slice(rootPrefix.length)];
    if (!entry || entry.crc !== zlib.crc32(text)) return compileWithNode.apply(this, arguments);
    recordResolutions(filename, entry, rootPrefix);

    // Only Node's own compiler registers a source map.
    const needsSourceMap = process.sourceMapsEnabled && text.includes('sourceMappingURL');
    const isPlainCommonJS = (format ?? 'commonjs') === 'commonjs' && Module.wrap('') === defaultWrapper;
    if (entry.length === 0 || !hasRightFilenames || needsSourceMap || !isPlainCommonJS) return compileWithNode.apply(this, arguments);

    const run = compileModule(text, filename, { cachedData: readBytes(fd, entry.offset, entry.length) });
    return Reflect.apply(run, this.exports, [this.exports, makeRequire(this), this, filename, path.dirname(filename)]);
  };
}

/**
 * Adds the build's resolutions for a module to Node's own cache of them, so that require() need not search the disk.
 * The cache's key includes the directories to search. The default directories are used here, so a program that changes them gets a new search.
 * @param {string} filename
 * @param {Entry} entry
 * @param {string} rootPrefix
 */
function recordResolutions(filename, entry, rootPrefix) {
  const directory = path.dirname(filename);
  let packageDirectories;
  for (const request in entry.resolved) {
    const isRelative = RELATIVE_REQUEST.test(request);
    if (!isRelative) packageDirectories ??= [...defaultNodeModulePaths(directory), ...DEFAULT_GLOBAL_PATHS].join('\0');
    Module._pathCache[`${request}\0${isRelative ? directory : packageDirectories}`] ??= rootPrefix + entry.resolved[request];
  }
}

/**
 * Returns the require function of a module. Node's createRequire would make the function of a new module.
 * @param {NodeJS.Module} module
 */
function makeRequire(module) {
  /** @param {string} id */
  function require(id) {
    return module.require(id);
  }
  /** @type {(request: string, options?: object) => string} */
  const resolve = (request, options) => Module._resolveFilename(request, module, false, options);
  /** @type {(request: string) => string[] | null} */
  const paths = (request) => Module._resolveLookupPaths(request, module);
  return Object.assign(require, {
    resolve: Object.assign(resolve, { paths }),
    main: process.mainModule,
    extensions: Module._extensions,
    cache: Module._cache,
  });
}

module.exports = { TRAILER_LENGTH, compileModule, isSupported, isNode22Point8OrLater, usePrecompiled };
