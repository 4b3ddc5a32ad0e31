// Finds a function's entry point and loads it.
'use strict';

const fs = require('node:fs');
const http = require('node:http');
const os = require('node:os');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { Servers } = require('./listen');

/**
 * @typedef {object} Order What the fetcher asks to be loaded.
 * @property {string} filepath A single file, which has lost its name, or a directory.
 * @property {string} [functionName] The entry point.
 * @property {string} [filename] The name that a single file had.
 * @property {Record<string, string>} [variables]
 * @property {string} [script] The file that was loaded, once that is known.
 */

/** @typedef {{handler: Function, order: Order}} Loaded */
/** @typedef {{app: unknown, servers: InstanceType<typeof Servers>, order: Order}} LoadedApp */

const EXTENSIONS = ['.js', '.mjs', '.cjs'];
const NEEDS_IMPORT = /import statement outside|Unexpected token 'export'|import\.meta|await is only valid/;
const FRAMEWORK = /node_modules\/(express|koa|fastify)\//;
/** How long an app that exports nothing may take to listen, once its script has run. */
const LISTEN_MS = 10_000;

/** A mistake in the entry point, which no stack trace would explain. */
class EntryError extends Error {}

/**
 * @param {Order} order
 * @returns {Promise<Loaded | LoadedApp>}
 */
async function load(order) {
  const entry = order.functionName ?? '';
  const isDirectory = fs.statSync(order.filepath).isDirectory();
  const { script, name, optional } = isDirectory ? locate(order.filepath, entry) : locateInFile(order.filepath, entry);
  order.script = script;
  process.chdir(isDirectory ? order.filepath : path.dirname(order.filepath));
  const servers = new Servers();
  const exports = await evaluate(order, isDirectory);
  let found = pick(exports, name, optional);
  if (!found && (!name || optional)) {
    found = await servers.first(Object.keys(require.cache).some((file) => FRAMEWORK.test(file)) ? LISTEN_MS : 0);
  }
  if (!found) throw missingExport(exports, name, isDirectory ? path.relative(order.filepath, script) : order.filename || 'the code');
  if (isApp(found) || servers.of(found)) return { app: found, servers, order };
  servers.release();
  return { handler: found, order };
}

/**
 * @typedef {object} Location
 * @property {string} script
 * @property {string} name The export, or '' for the default.
 * @property {boolean} optional Whether the default will do if there is no such export.
 */

/**
 * In a single file the entry can only name an export, but may be the file's old name.
 * @param {string} script
 * @param {string} entry
 * @returns {Location}
 */
function locateInFile(script, entry) {
  const name = EXTENSIONS.includes(path.extname(entry)) ? '' : entry.slice(entry.lastIndexOf('.') + 1);
  return { script, name, optional: !entry.includes('.') };
}

/**
 * Reads an entry as FILE, as FILE.EXPORT, or as an export of the main script.
 * @param {string} dir
 * @param {string} entry
 * @returns {Location}
 */
function locate(dir, entry) {
  const whole = entry && findScript(dir, entry);
  if (whole) return { script: whole, name: '', optional: false };

  const dot = entry.lastIndexOf('.');
  const script = dot > 0 ? findScript(dir, entry.slice(0, dot)) : !entry.includes('/') && mainScript(dir);
  if (!script) {
    throw new EntryError(
      entry
        ? `the entry point "${entry}" names no script in the package, as FILE or as FILE.EXPORT`
        : 'the package has no .js, .mjs or .cjs file at its top; name one with --entrypoint',
    );
  }
  return { script, name: entry.slice(dot + 1), optional: false };
}

/**
 * @param {string} dir
 * @param {string} name A script's path, with or without its extension.
 */
function findScript(dir, name) {
  const candidates = EXTENSIONS.flatMap((extension) => [name + extension, path.join(name, 'index' + extension)]);
  if (EXTENSIONS.includes(path.extname(name).toLowerCase())) candidates.unshift(name);
  else if (name.includes('/') && !path.extname(name)) candidates.push(name); // such as bin/www
  return candidates.map((candidate) => path.join(dir, candidate)).find((file) => fs.existsSync(file) && fs.statSync(file).isFile());
}

/** @param {string} dir */
function mainScript(dir) {
  const files = fs.readdirSync(dir).sort();
  const scripts = files.filter((name) => !/^\.|\.config\./.test(name) && EXTENSIONS.includes(path.extname(name).toLowerCase()));
  const manifest = files.includes('package.json') ? require(path.join(dir, 'package.json')) : {};
  const started = /^node (?:-\S+ )*(\S+)$/.exec(manifest.scripts?.start)?.[1];
  for (const name of [manifest.main, 'index', 'main', started, scripts[0], 'dist', 'build', 'src']) {
    const script = typeof name === 'string' && findScript(dir, name);
    if (script) return script;
  }
  return undefined;
}

/**
 * Runs a script. require is much the quicker, so import is kept for what needs it.
 * @param {Order} order
 * @param {boolean} isDirectory
 * @returns {Promise<any>}
 */
async function evaluate(order, isDirectory) {
  const script = /** @type {string} */ (order.script);
  try {
    return require(script);
  } catch (caught) {
    const error = /** @type {NodeJS.ErrnoException} */ (caught);
    const isModule =
      error?.code === 'ERR_REQUIRE_ESM' ||
      error?.code === 'ERR_REQUIRE_ASYNC_MODULE' ||
      (error instanceof SyntaxError && !isDirectory && NEEDS_IMPORT.test(error.message));
    if (!isModule) throw error;
  }
  if (!isDirectory) {
    // import goes by the extension, which a single file has lost.
    order.script = path.join(fs.mkdtempSync(path.join(os.tmpdir(), 'function-')), 'function.mjs');
    fs.copyFileSync(script, order.script);
  }
  return import(pathToFileURL(/** @type {string} */ (order.script)).href);
}

/**
 * Whether a value is a server, an Express app or router, or a Koa app.
 * @param {any} value
 */
function isApp(value) {
  if (typeof value === 'function') return Boolean(value.handle && value.use);
  return value instanceof http.Server || (Array.isArray(value?.middleware) && typeof value.callback === 'function');
}

/** @param {any} value */
function canServe(value) {
  return typeof value === 'function' || isApp(value);
}

/** @param {any} exports */
function exportNames(exports) {
  return Object.keys(exports ?? {}).filter((key) => canServe(exports[key]));
}

/**
 * @param {any} exports
 * @param {string} name
 * @param {boolean} optional
 * @returns {any} A function or an app, if there is one.
 */
function pick(exports, name, optional) {
  const named = name && [exports?.[name], exports?.default?.[name]].find(canServe);
  if (name && (named || !optional)) return named;
  const byDefault = [exports, exports?.default, exports?.default?.default].find(canServe) ?? [exports?.app, exports?.default?.app].find(isApp);
  if (byDefault) return byDefault;
  const names = exportNames(exports);
  return names.length === 1 ? exports[names[0]] : undefined;
}

/**
 * @param {any} exports
 * @param {string} name
 * @param {string} shown The script's name.
 */
function missingExport(exports, name, shown) {
  const names = exportNames(exports);
  const missing = name ? `${shown} does not export a function "${name}"` : `${shown} has no default export that is a function or an app`;
  return new EntryError(
    names.length > 0
      ? `${missing}; it exports ${names.join(', ')}: choose one with --entrypoint`
      : `${missing}; write "module.exports = async (context) => ...", "module.exports = app" or "export default"`,
  );
}

module.exports = { load, EntryError };
