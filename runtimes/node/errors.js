// Formats errors for the function's author. Messages use the author's file names, not the paths at which Stoke unpacked the code.
'use strict';

const path = require('node:path');
const { pathToFileURL } = require('node:url');
const util = require('node:util');
const { EntryPointError } = require('./exports');

/** @typedef {import('./load').LoadRequest} LoadRequest */

/**
 * Matches the errors caused by writing to the function's read-only directory.
 * In a sandbox without Linux namespaces, the error is EACCES with a relative path.
 */
const READ_ONLY_ERROR = /EROFS|EACCES: permission denied, \w+ '[^/]|unable to open database file|readonly database/;
const READ_ONLY_ADVICE = "A function's directory is read-only. Write temporary files in os.tmpdir(), and keep lasting data in a database.";

/**
 * Reports whether the function was deployed as one file, and not as a directory.
 * @param {LoadRequest} loadRequest
 */
function isSingleFile({ plan }) {
  return !plan.files;
}

/**
 * Replaces the paths of the unpacked code in a text with the file names that the author deployed.
 * @param {string} text
 * @param {LoadRequest} loadRequest
 */
function restoreFileNames(text, loadRequest) {
  const { filepath, script = filepath } = loadRequest;
  const isSingle = isSingleFile(loadRequest);
  const displayName = (isSingle && loadRequest.filename) || 'function';
  for (const location of new Set([isSingle ? script : filepath, filepath])) {
    for (const spelling of [pathToFileURL(location).href, location]) {
      text = text.replaceAll(spelling + '/', '').replaceAll(spelling, () => displayName);
    }
  }
  // The files of a workspace's other members are shown by their paths from the project.
  const { root = '.' } = loadRequest.plan;
  return root === '.' ? text : text.replaceAll(path.resolve(filepath, root) + '/', () => root + '/');
}

/**
 * Reports whether a line of a stack trace is a frame in Node or in this runtime.
 * @param {string} line
 */
function isInternalFrame(line) {
  return /^\s+at /.test(line) && (line.includes('node:') || line.includes(__dirname));
}

/**
 * Returns an error's stack trace, without the frames that belong to Node or to this runtime.
 * @param {unknown} error
 * @param {LoadRequest} loadRequest
 */
function formatStackTrace(error, loadRequest) {
  const lines = (error instanceof Error ? util.inspect(error) : `Thrown: ${util.inspect(error)}`).split('\n');
  const kept = lines.flatMap((line) => {
    if (!isInternalFrame(line)) return [line];
    // The last frame may end with the brace that opens the list of the error's properties.
    return line.endsWith(' {') ? ['{'] : [];
  });
  const text = restoreFileNames(kept.join('\n'), loadRequest);
  return READ_ONLY_ERROR.test(text) ? `${text}\n${READ_ONLY_ADVICE}` : text;
}

/**
 * Returns the first location in the function's code that a stack trace mentions, as FILE:LINE.
 * @param {string} text
 * @param {LoadRequest} loadRequest
 */
function findSourceLocation(text, loadRequest) {
  const roots = [loadRequest.filepath, loadRequest.script ?? loadRequest.filepath].flatMap((root) => [pathToFileURL(root).href, root]);
  for (const line of text.split('\n')) {
    const root = roots.find((candidate) => line.includes(candidate));
    const location = root && /^.*?:\d+(?=:\d+\)?$|$)/.exec(line.slice(line.indexOf(root)));
    if (location) return restoreFileNames(location[0], loadRequest);
  }
  return undefined;
}

/**
 * Imports the function's script in a child process, and returns the child's stderr.
 * Node prints the location of a syntax error in an ES module only when the error ends the process.
 * The child fails while it parses the module, so it runs none of the function's code.
 * @param {LoadRequest} loadRequest
 */
function reproduceSyntaxError(loadRequest) {
  const { spawnSync } = require('node:child_process');
  const source = `import ${JSON.stringify(pathToFileURL(loadRequest.script ?? loadRequest.filepath).href)}`;
  return spawnSync(process.execPath, ['--input-type=module', '-e', source], { encoding: 'utf8', timeout: 5000 }).stderr ?? '';
}

/**
 * Logs the error from a failed load, and returns a summary in the form FILE:LINE: MESSAGE.
 * @param {unknown} error
 * @param {LoadRequest} loadRequest
 */
function reportLoadFailure(error, loadRequest) {
  if (error instanceof EntryPointError) return error.message;
  console.error(formatStackTrace(error, loadRequest));
  if (!(error instanceof Error)) return formatStackTrace(error, loadRequest);

  let location = findSourceLocation(error.stack ?? '', loadRequest);
  const isModuleSyntaxError = error instanceof SyntaxError && error.stack?.includes('modules/esm');
  if (!location && isModuleSyntaxError) location = findSourceLocation(reproduceSyntaxError(loadRequest), loadRequest);
  const summary = restoreFileNames(`${error.name}: ${error.message.split('\n')[0]}`, loadRequest);
  const message = summary + suggestFix(error, summary, loadRequest);
  return location ? `${location}: ${message}` : message;
}

/**
 * Returns advice to append to the summary of a common load error, or '' for any other error.
 * @param {Error} error
 * @param {string} summary
 * @param {LoadRequest} loadRequest
 */
function suggestFix(error, summary, loadRequest) {
  const missingPackage = /Cannot find (?:module|package) '((?:@[^/']+\/)?[^./'][^/']*)/.exec(error.message);
  if (missingPackage) return `; add "${missingPackage[1]}" to the dependencies in package.json, and deploy the directory`;
  if (isSingleFile(loadRequest) && summary.includes("find module '.")) return '; deploy the directory, not the one file';
  if (error instanceof SyntaxError && error.stack?.includes('\n\ufffd\ufffd')) return '; the file seems to be UTF-16: save it as UTF-8';
  if (/^(document|window) is not defined/.test(error.message)) return '; if this is a website, deploy its directory with --static .';
  if (READ_ONLY_ERROR.test(error.message)) return `. ${READ_ONLY_ADVICE}`;
  return '';
}

module.exports = { formatStackTrace, reportLoadFailure };
