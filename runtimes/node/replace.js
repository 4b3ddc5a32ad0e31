// Hands the runtime's listening socket to another program, which then serves in this process's place.
// Node 20 cannot replace its own process, so it stays as the program's parent, and only relays signals and the exit status.
'use strict';

const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { redirectSigterm } = require('./shutdown');

/**
 * Starts a program that inherits the server's socket, and stops accepting connections.
 * @param {import('node:http').Server<any, any>} server
 * @param {string[]} commandLine
 * @param {string} directory The program's working directory.
 */
async function replaceWith(server, [program, ...args], directory) {
  const listenerFd = /** @type {any} */ (server)._handle.fd;
  const child = spawn(program, args, { cwd: directory, stdio: [0, 1, 2, listenerFd], env: { ...process.env, STOKE_LISTEN_FD: '3' } });
  await once(child, 'spawn');
  server.close();
  redirectSigterm(() => child.kill('SIGTERM'));
  child.on('exit', (status, signal) => {
    // Stoke tells a process that ran out of memory by the signal that ended it.
    if (signal) process.kill(process.pid, signal === 'SIGTERM' ? 'SIGKILL' : signal);
    process.exit(status ?? 1);
  });
}

module.exports = { replaceWith };
