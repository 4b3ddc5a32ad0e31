// Runs a function's script, and finds the function or the app in it.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const os = require('node:os');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { hasFetchMethod, isApp, missingExportError, selectExport } = require('./exports');
const { chooseForm } = require('./forms');
const { ServerInterceptor } = require('./listen');

/**
 * @typedef {object} Plan What the fetcher has chosen to run. The Go type runtimes.Plan describes each property.
 * @property {string} [root]
 * @property {string[]} [files]
 * @property {string} [export]
 * @property {boolean} [exportIsOptional]
 * @property {boolean} [isMain]
 * @property {string} [style]
 * @property {boolean} [usesSourceMaps]
 * @property {string} [precompiled]
 * @property {string} [command]
 * @property {string} [static]
 * @property {string} [interpreter]
 * @property {string[]} [path]
 * @property {string} [home]
 * @property {string[]} [homeLinks]
 */

/**
 * @typedef {object} LoadRequest The fetcher's request to load a function.
 * @property {string} filepath The path of the code: the project's directory, or a single file that no longer has its original name.
 * @property {Plan} plan
 * @property {string} [functionName] The entry point, as the user wrote it.
 * @property {string} [filename] The original name of code that is a single file.
 * @property {Record<string, string>} [variables] The function's environment variables.
 * @property {{name: string}} [FunctionMetadata]
 * @property {number} [timeoutSeconds] The function's timeout.
 * @property {string} [script] The path of the script that is loaded. The runtime sets this property during the load.
 */

/** @typedef {import('./forms').Form & {loadRequest: LoadRequest}} LoadedFunction */
/** @typedef {{app: unknown, servers: InstanceType<typeof ServerInterceptor>, loadRequest: LoadRequest, description: string}} LoadedApp */
/** @typedef {() => Promise<void>} AwaitIdle Waits until the script has nothing left to do, which is when Node would exit. */

const ES_MODULE_SYNTAX_ERROR = /import statement outside|Unexpected token 'export'|import\.meta|await is only valid/;
/** Matches the text of a script that may start a server. */
const MAY_LISTEN = /listen|serve|start|require\.main|import\.meta/i;
/** How long to wait for a listen() call that may never come. */
const LISTEN_TIMEOUT_MS = 10_000;
/** The value of PORT for a script that is expected to listen. The port is never opened. */
const DEFAULT_PORT = '8080';

/**
 * Runs the function's script, and returns the function or app to serve.
 * @param {LoadRequest} loadRequest
 * @param {AwaitIdle} awaitIdle
 * @returns {Promise<LoadedFunction | LoadedApp>}
 */
async function load(loadRequest, awaitIdle) {
  const { filepath, plan } = loadRequest;
  loadRequest.script = plan.files ? path.join(filepath, plan.files[0]) : filepath;
  process.chdir(plan.files ? filepath : path.dirname(filepath));
  if (plan.usesSourceMaps) process.setSourceMapsEnabled(true);
  if (plan.precompiled) require('./precompiled').usePrecompiled(path.join(filepath, plan.precompiled), path.join(filepath, plan.root ?? ''));
  if (plan.isMain) process.env.PORT ||= DEFAULT_PORT;
  const scriptName = plan.files?.[0].replace(/(?<=\.[cm]?tsx?)\.[cm]js$/i, '') ?? (loadRequest.filename || 'the code');

  const servers = new ServerInterceptor();
  const exports = await runScript(loadRequest);
  const exported = selectExport(exports, plan);
  const server = await findServer(servers, exported, loadRequest, awaitIdle);
  if (server) return { app: server, servers, loadRequest, description: `the server that ${scriptName} starts` };
  if (!exported) throw missingExportError(exports, plan, scriptName);

  const where = exported.name ? `${exported.name} in ${scriptName}` : `in ${scriptName}`;
  if (isApp(exported.value) || servers.findByListener(exported.value)) {
    return { app: exported.value, servers, loadRequest, description: `the app ${where.replace(/^app /, '')}` };
  }
  servers.restore();
  const form = chooseForm(exported, loadRequest);
  return { ...form, loadRequest, description: `${form.description} ${where}` };
}

/**
 * Returns the server that the script has started, if that server is to be used in place of the script's export.
 * A main program's server comes first, because it may wrap the exported app in middleware.
 * @param {InstanceType<typeof ServerInterceptor>} servers
 * @param {import('./exports').Export | undefined} exported
 * @param {LoadRequest} loadRequest
 * @param {AwaitIdle} awaitIdle
 */
async function findServer(servers, exported, { plan, script }, awaitIdle) {
  if (plan.export && !plan.exportIsOptional) return undefined;
  const readScript = () => fs.readFileSync(/** @type {string} */ (script), 'utf8');
  if (exported && !plan.isMain) {
    // An app may be exported before it has its routes. It is ready when it listens.
    if (isApp(exported.value) && !servers.hasFixedPort() && listensAfterWaiting(readScript())) await servers.awaitListen(awaitIdle, LISTEN_TIMEOUT_MS);
    const isServedByScript = (exported.isOnlyFunction || hasFetchMethod(exported.value)) && servers.hasFixedPort();
    return isServedByScript ? servers.chooseServer() : undefined;
  }

  const mayListenLater = !exported || MAY_LISTEN.test(readScript());
  // A main program with no export can only be a server, so it gets as long as the load may take.
  const isCertainToListen = plan.isMain && !exported;
  if (mayListenLater) await servers.awaitListen(awaitIdle, isCertainToListen ? undefined : LISTEN_TIMEOUT_MS);
  return servers.chooseServer();
}

/**
 * Reports whether a script appears to call listen() after some asynchronous work, whether or not it is the main module.
 * @param {string} text
 */
function listensAfterWaiting(text) {
  return text.includes('.listen(') && /\bawait\b|\.then\(|\.once\(|setTimeout/.test(text) && !/require\.main|module\.parent|process\.argv/.test(text);
}

/**
 * Runs the function's script and returns its exports.
 * require() is much faster than import(), so import() is used only for an ES module that require() cannot load.
 * @param {LoadRequest} loadRequest
 * @returns {Promise<any>}
 */
async function runScript(loadRequest) {
  const script = /** @type {string} */ (loadRequest.script);
  const isDirectory = Boolean(loadRequest.plan.files);
  try {
    return loadRequest.plan.isMain ? requireAsMain(script) : require(script);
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
 * Loads a script as `node SCRIPT` would, so that it is require.main and process.argv[1].
 * @param {string} script
 */
function requireAsMain(script) {
  const filename = fs.realpathSync(script);
  process.argv[1] = filename;
  const main = new Module(filename);
  main.id = '.';
  Object.assign(process, { mainModule: main });
  require.cache[filename] = main;
  try {
    /** @type {any} */ (main).load(filename);
  } catch (error) {
    delete require.cache[filename];
    throw error;
  }
  return main.exports;
}

module.exports = { load };
