// Bounds the memory that requests' bodies take, so that no caller can run the instance out of it.
'use strict';

const v8 = require('node:v8');
const { collectAllGarbage } = require('./garbage');

/** This follows from the instance's memory limit, and leaves room for Node itself. */
const HEAP_LIMIT = v8.getHeapStatistics().heap_size_limit;

/** What costs this little is not counted. The instance's slots bound it. */
const NEGLIGIBLE = 128 << 10;

/** The bytes that V8 needs for an object or an array, and for a value in one, beside their text. */
const CONTAINER_COST = 64;
const VALUE_COST = 16;
/** A body's text is held as bytes, as one string of up to twice their size, and then as the parsed strings. */
const TEXT_COST = 3;

/** The cost of each byte that begins a container or a value. Bytes in strings count too, which errs on the safe side. */
const COSTS = new Uint8Array(256);
for (const character of '{[') COSTS[character.charCodeAt(0)] = CONTAINER_COST;
for (const character of ',:=&') COSTS[character.charCodeAt(0)] = VALUE_COST;

/**
 * Estimates the memory that parsing JSON or a form takes. Three bytes of JSON can make an object.
 * @param {Buffer} bytes
 */
function parsingCost(bytes) {
  let cost = bytes.length * TEXT_COST;
  for (let i = 0; i < bytes.length; i++) cost += COSTS[bytes[i]];
  return cost;
}

/** A part of the instance's memory, which requests hold until their responses close. */
class Budget {
  #used = 0;
  /** @type {(() => void)[]} */
  #waiting = [];

  /** @param {number} share Its part of the heap's limit. */
  constructor(share) {
    this.size = Math.floor(HEAP_LIMIT * share);
  }

  get used() {
    return this.#used;
  }

  /**
   * Takes some bytes if they are free, and reports whether they were.
   * @param {number} bytes
   */
  take(bytes) {
    if (this.#used + bytes > this.size) return false;
    this.#used += bytes;
    return true;
  }

  /** @param {number} bytes */
  give(bytes) {
    this.#used -= bytes;
    for (const wake of this.#waiting.splice(0)) wake();
  }

  /**
   * Takes some bytes, which are no more than the budget's size, once they are free.
   * @param {number} bytes
   */
  async takeWhenFree(bytes) {
    while (!this.take(bytes)) await new Promise((resolve) => this.#waiting.push(() => resolve(undefined)));
  }
}

/** For bodies as they were sent. */
const received = new Budget(1 / 2);
/** For what they are inflated and parsed into. */
const parsed = new Budget(2 / 5);

/** The process's memory is checked each time that bodies have asked for this much more. */
const CHECK_EVERY = HEAP_LIMIT / 16;
let askedSinceCheck = 0;

/**
 * Reports whether some more bytes fit beside what the function keeps, and collects garbage if memory is short.
 * V8 would collect too late, since it does not count buffers against the heap's limit.
 * @param {number} bytes
 */
function makeRoom(bytes) {
  askedSinceCheck += bytes;
  if (askedSinceCheck < CHECK_EVERY) return true;
  askedSinceCheck = 0;
  if (process.memoryUsage.rss() + bytes <= HEAP_LIMIT) return true;
  collectAllGarbage();
  return v8.getHeapStatistics().used_heap_size + received.used + bytes <= HEAP_LIMIT;
}

/** A body is stalled if its client has taken longer than STALL_MS to send PROGRESS_BYTES. */
const STALL_MS = 3000;
const PROGRESS_BYTES = 96 << 10;

/** One body's part of the `received` budget. When that budget runs short, stalled bodies lose their parts. */
class Allowance {
  /** @type {Set<Allowance>} */
  static #arriving = new Set();
  #held = 0;
  #progress = { size: 0, at: 0 };
  #abort;

  /** @param {() => void} abort Refuses the body, which has stalled. */
  constructor(abort) {
    this.#abort = abort;
  }

  /**
   * Grows the allowance to the size of what has arrived, and reports whether there was room.
   * @param {number} size
   */
  growTo(size) {
    if (size <= NEGLIGIBLE) return true;
    if (size - this.#progress.size >= PROGRESS_BYTES) this.#progress = { size, at: performance.now() };
    const growth = size - this.#held;
    while (!makeRoom(growth) || !received.take(growth)) {
      const stalled = [...Allowance.#arriving].find((other) => other !== this && performance.now() - other.#progress.at > STALL_MS);
      if (!stalled) return false;
      stalled.release();
      stalled.#abort();
    }
    this.#held = size;
    Allowance.#arriving.add(this);
    return true;
  }

  /** Notes that the whole body has arrived, so it can no longer stall. */
  complete() {
    Allowance.#arriving.delete(this);
  }

  release() {
    this.complete();
    received.give(this.#held);
    this.#held = 0;
  }
}

module.exports = { Allowance, NEGLIGIBLE, TEXT_COST, makeRoom, parsingCost, received, parsed };
