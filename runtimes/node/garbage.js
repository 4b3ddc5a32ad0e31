// Runs V8's garbage collector on demand, without exposing a global `gc` to the user's function.
'use strict';

const v8 = require('node:v8');
const vm = require('node:vm');

/** @type {((options?: {type: string}) => void) | undefined} */
let gc;

/**
 * Returns V8's `gc` function.
 * V8 defines `gc` only in contexts that are created while --expose-gc is set, so the flag is set briefly for a throwaway context.
 */
function getCollector() {
  if (!gc) {
    v8.setFlagsFromString('--expose-gc');
    gc = /** @type {NonNullable<typeof gc>} */ (vm.runInNewContext('gc'));
    v8.setFlagsFromString('--no-expose-gc');
  }
  return gc;
}

function collectAllGarbage() {
  getCollector()();
}

function collectYoungGarbage() {
  getCollector()({ type: 'minor' });
}

module.exports = { collectAllGarbage, collectYoungGarbage };
