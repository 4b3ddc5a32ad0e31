// Finds a function's entry point and loads it.
'use strict';

const fs = require('node:fs');
const http = require('node:http');
const os = require('node:os');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { ServerInterceptor } = require('./listen');

/**
 * @typedef {object} LoadRequest The fetcher's request to load a function.
 * @property {string} filepath The path of the code: a directory, or a single file that no longer has its original name.
 * @property {string} [functionName] The entry point.
 * @property {string} [filename] The original name of code that is a single file.
 * @property {Record<string, string>} [variables] The function's environment variables.
 * @property {string} [script] The path of the script that is loaded. The runtime sets this property during the load.
 */

/** @typedef {{handler: Function, loadRequest: LoadRequest}} LoadedFunction */
/** @typedef {{app: unknown, servers: InstanceType<typeof ServerInterceptor>, loadRequest: LoadRequest}} LoadedApp */

const EXTENSIONS = ['.js', '.mjs', '.cjs'];
const ES_MODULE_SYNTAX_ERROR = /import statement outside|Unexpected token 'export'|import\.meta|await is only valid/;
const FRAMEWORK_PATH = /node_modules\/(express|koa|fastify)\//;
/** How long to wait for a listen() call after the script has run, if the script uses a web framework but exports no app. */
const LISTEN_TIMEOUT_MS = 10_000;

/** The error for an entry point that cannot be found. It is reported without a stack trace, which would not help the author. */
class EntryPointError extends Error {}

/**
 * Runs the function's script, and returns the function or app that the entry point selects.
 * @param {LoadRequest} loadRequest
 * @returns {Promise<LoadedFunction | LoadedApp>}
 */
async function load(loadRequest) {
  const entry = loadRequest.functionName ?? '';
  const isDirectory = fs.statSync(loadRequest.filepath).isDirectory();
  const { script, name, allowsDefault } = isDirectory ? locateInDirectory(loadRequest.filepath, entry) : locateInFile(loadRequest.filepath, entry);
  loadRequest.script = script;
  process.chdir(isDirectory ? loadRequest.filepath : path.dirname(loadRequest.filepath));
  const servers = new ServerInterceptor();
  const exports = await runScript(loadRequest, isDirectory);
  let found = selectExport(exports, name, allowsDefault);
  if (!found && (!name || allowsDefault)) {
    const usesFramework = Object.keys(require.cache).some((file) => FRAMEWORK_PATH.test(file));
    found = await servers.waitForFirstServer(usesFramework ? LISTEN_TIMEOUT_MS : 0);
  }
  if (!found) {
    const displayName = isDirectory ? path.relative(loadRequest.filepath, script) : loadRequest.filename || 'the code';
    throw missingExportError(exports, name, displayName);
  }
  if (isApp(found) || servers.findByListener(found)) return { app: found, servers, loadRequest };
  servers.restore();
  return { handler: found, loadRequest };
}

/**
 * @typedef {object} Location The script and the export that an entry point refers to.
 * @property {string} script The script's path.
 * @property {string} name The name of the export, or '' for the default export.
 * @property {boolean} allowsDefault Whether to use the default export if the script has no export with that name.
 */

/**
 * Resolves the entry point of code that is a single file. The entry point can select only an export.
 * It may instead be the file's original name, with or without an extension, which selects the default export.
 * @param {string} script
 * @param {string} entry
 * @returns {Location}
 */
function locateInFile(script, entry) {
  const name = EXTENSIONS.includes(path.extname(entry)) ? '' : entry.slice(entry.lastIndexOf('.') + 1);
  return { script, name, allowsDefault: !entry.includes('.') };
}

/**
 * Resolves the entry point of code that is a directory.
 * It tries the entry point as FILE, and then as FILE.EXPORT or as an export of the main script.
 * @param {string} dir
 * @param {string} entry
 * @returns {Location}
 */
function locateInDirectory(dir, entry) {
  const exactScript = entry && findScript(dir, entry);
  if (exactScript) return { script: exactScript, name: '', allowsDefault: false };

  const dot = entry.lastIndexOf('.');
  const script = dot > 0 ? findScript(dir, entry.slice(0, dot)) : !entry.includes('/') && findMainScript(dir);
  if (!script) {
    throw new EntryPointError(
      entry
        ? `the entry point "${entry}" names no script in the package, as FILE or as FILE.EXPORT`
        : 'the package has no .js, .mjs or .cjs file at its top; name one with --entrypoint',
    );
  }
  return { script, name: entry.slice(dot + 1), allowsDefault: false };
}

/**
 * Returns the path of the script that a name refers to in a directory, or undefined if there is no such script.
 * @param {string} dir
 * @param {string} name A script's path, with or without its extension.
 */
function findScript(dir, name) {
  const candidates = EXTENSIONS.flatMap((extension) => [name + extension, path.join(name, 'index' + extension)]);
  if (EXTENSIONS.includes(path.extname(name).toLowerCase())) candidates.unshift(name);
  else if (name.includes('/') && !path.extname(name)) candidates.push(name); // a script with no extension, such as bin/www
  return candidates.map((candidate) => path.join(dir, candidate)).find((file) => fs.existsSync(file) && fs.statSync(file).isFile());
}

/**
 * Returns the script to load when the entry point names no file. It tries package.json's `main` first, and then conventional names.
 * @param {string} dir
 */
function findMainScript(dir) {
  const files = fs.readdirSync(dir).sort();
  const scripts = files.filter((name) => !/^\.|\.config\./.test(name) && EXTENSIONS.includes(path.extname(name).toLowerCase()));
  const manifest = files.includes('package.json') ? require(path.join(dir, 'package.json')) : {};
  const startScript = /^node (?:-\S+ )*(\S+)$/.exec(manifest.scripts?.start)?.[1];
  for (const name of [manifest.main, 'index', 'main', startScript, scripts[0], 'dist', 'build', 'src']) {
    const script = typeof name === 'string' && findScript(dir, name);
    if (script) return script;
  }
  return undefined;
}

/**
 * Runs the function's script and returns its exports.
 * require() is much faster than import(), so import() is used only for an ES module that require() cannot load.
 * @param {LoadRequest} loadRequest
 * @param {boolean} isDirectory
 * @returns {Promise<any>}
 */
async function runScript(loadRequest, isDirectory) {
  const script = /** @type {string} */ (loadRequest.script);
  try {
    return require(script);
  } catch (caught) {
    const error = /** @type {NodeJS.ErrnoException} */ (caught);
    const isModule =
      error?.code === 'ERR_REQUIRE_ESM' ||
      error?.code === 'ERR_REQUIRE_ASYNC_MODULE' ||
      (error instanceof SyntaxError && !isDirectory && ES_MODULE_SYNTAX_ERROR.test(error.message));
    if (!isModule) throw error;
  }
  if (!isDirectory) {
    // import() recognizes an ES module by its file extension. A single file has lost its extension, so a .mjs copy is imported.
    loadRequest.script = path.join(fs.mkdtempSync(path.join(os.tmpdir(), 'function-')), 'function.mjs');
    fs.copyFileSync(script, loadRequest.script);
  }
  return import(pathToFileURL(/** @type {string} */ (loadRequest.script)).href);
}

/**
 * Reports whether a value is an HTTP server, an Express app or router, or a Koa app.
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
function servableExportNames(exports) {
  return Object.keys(exports ?? {}).filter((key) => canServe(exports[key]));
}

/**
 * Returns the named export. If no name is given, or if the name is missing and allowsDefault is set, it falls back
 * to the default export, then to an export called `app`, and then to the only function or app that is exported.
 * @param {any} exports
 * @param {string} name
 * @param {boolean} allowsDefault
 * @returns {any} A function or an app, or undefined if no export fits.
 */
function selectExport(exports, name, allowsDefault) {
  const named = name && [exports?.[name], exports?.default?.[name]].find(canServe);
  if (name && (named || !allowsDefault)) return named;
  const defaultExport = [exports, exports?.default, exports?.default?.default].find(canServe) ?? [exports?.app, exports?.default?.app].find(isApp);
  if (defaultExport) return defaultExport;
  const names = servableExportNames(exports);
  return names.length === 1 ? exports[names[0]] : undefined;
}

/**
 * @param {any} exports
 * @param {string} name
 * @param {string} displayName The script's name, as the error message should show it.
 */
function missingExportError(exports, name, displayName) {
  const names = servableExportNames(exports);
  const missing = name ? `${displayName} does not export a function "${name}"` : `${displayName} has no default export that is a function or an app`;
  return new EntryPointError(
    names.length > 0
      ? `${missing}; it exports ${names.join(', ')}: choose one with --entrypoint`
      : `${missing}; write "module.exports = async (context) => ...", "module.exports = app" or "export default"`,
  );
}

module.exports = { load, EntryPointError };
