// Chooses what to serve among a script's exports.
'use strict';

const http = require('node:http');
const { METHODS } = require('./forms/methods');

/**
 * @typedef {object} Export Something that a script exports, and that can serve requests.
 * @property {string} name The export's name, or '' for the default export.
 * @property {any} value A function, an app or an object with a fetch method. For exports that are named for methods, all the exports.
 * @property {object} [owner] The object that has the export, which a method expects as `this`.
 * @property {boolean} [isMethods] Whether the script's exports are named for HTTP methods.
 * @property {boolean} [isOnlyFunction] Whether the export was chosen only because the script exports no other function.
 */

/** The names of exports that are meant to serve requests, apart from the default export, `app` and the names of methods. */
const HANDLER_NAMES = ['fetch', 'handler', 'lambdaHandler'];

/** The error for an entry point that cannot be found. It is reported without a stack trace, which would not help the author. */
class EntryPointError extends Error {}

/**
 * Reports whether a value is an HTTP server, an Express app or router, or a Koa app.
 * @param {any} value
 */
function isApp(value) {
  if (typeof value === 'function') return Boolean(value.handle && value.use);
  return value instanceof http.Server || (Array.isArray(value?.middleware) && typeof value.callback === 'function');
}

/**
 * Reports whether a value is an object with a fetch method, as a Hono app is.
 * @param {any} value
 */
function hasFetchMethod(value) {
  return typeof value === 'object' && typeof value?.fetch === 'function';
}

/** @param {any} value */
function canServe(value) {
  return typeof value === 'function' || isApp(value) || hasFetchMethod(value);
}

/**
 * Returns the export that the plan names, or else the script's default. It returns undefined if no export fits, or if several do.
 * @param {any} exports
 * @param {import('./load').Plan} plan
 * @returns {Export | undefined}
 */
function selectExport(exports, { export: name, exportIsOptional }) {
  const named = name && [exports?.[name], exports?.default?.[name]].find(canServe);
  if (named) return { name, value: named };
  if (name && !exportIsOptional) return undefined;

  const isItselfServable = typeof exports === 'function' || isApp(exports) || (hasFetchMethod(exports) && !isPlainObject(exports));
  const defaultExport = isItselfServable ? exports : [exports?.default, exports?.default?.default].find(canServe);
  if (defaultExport) return { name: '', value: defaultExport };
  return selectNamedExport(exports) ?? selectNamedExport(exports?.default);
}

/**
 * Reports whether a value is an object literal or a module's namespace, and so is only a list of exports.
 * @param {object} value
 */
function isPlainObject(value) {
  return [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/**
 * @param {any} exports
 * @returns {Export | undefined}
 */
function selectNamedExport(exports) {
  if (isApp(exports?.app) || hasFetchMethod(exports?.app)) return { name: 'app', value: exports.app };
  const names = servableNames(exports);
  /** @type {Export[]} */
  const candidates = names.filter((name) => HANDLER_NAMES.includes(name)).map((name) => ({ name, value: exports[name], owner: exports }));
  if (names.some((name) => METHODS.includes(name))) candidates.push({ name: '', value: exports, isMethods: true });
  if (candidates.length === 1) return candidates[0];
  return names.length === 1 ? { name: names[0], value: exports[names[0]], isOnlyFunction: true } : undefined;
}

/** @param {any} exports */
function servableNames(exports) {
  return Object.keys(exports ?? {}).filter((key) => canServe(exports[key]));
}

/**
 * @param {any} exports
 * @param {import('./load').Plan} plan
 * @param {string} scriptName The script's name, as the error message should show it.
 */
function missingExportError(exports, plan, scriptName) {
  const names = servableNames(exports);
  let missing = `${scriptName} has no default export that is a function or an app`;
  if (plan.export) missing = `${scriptName} does not export a function "${plan.export}"`;
  else if (plan.isMain) missing = `${scriptName} starts no HTTP server, and has no default export`;
  const advice =
    names.length > 0
      ? `it exports ${names.join(', ')}: choose one with --entrypoint`
      : 'write "module.exports = async (context) => ...", "module.exports = app" or "export default", or run it with --command';
  return new EntryPointError(`${missing}; ${advice}`);
}

module.exports = { EntryPointError, hasFetchMethod, isApp, missingExportError, selectExport };
