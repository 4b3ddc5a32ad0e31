// Limits the memory that request bodies use, so that callers cannot make the instance run out of memory.
'use strict';

const v8 = require('node:v8');
const { collectAllGarbage } = require('./garbage');

/** V8's heap limit in bytes. Stoke derives it from the instance's memory limit, and leaves room for Node itself. */
const HEAP_LIMIT = v8.getHeapStatistics().heap_size_limit;

/**
 * A body that needs no more memory than this is not counted against a budget.
 * The limit on concurrent requests bounds the total of such bodies.
 */
const MAX_UNCOUNTED_BYTES = 128 << 10;

/** The bytes of overhead that V8 needs for each parsed object or array. */
const CONTAINER_COST = 64;
/** The bytes of overhead that V8 needs for each key or value in an object or array. */
const VALUE_COST = 16;
/**
 * The bytes of memory needed for each byte of a text body.
 * The body is decoded to one string of up to twice its size, and then copied into the parsed strings.
 */
const TEXT_COST_FACTOR = 3;

/**
 * The memory overhead for each character that starts an object, an array or a value.
 * Such characters inside strings are counted too, so the estimate errs on the high side.
 */
const COST_BY_BYTE = new Uint8Array(256);
for (const character of '{[') COST_BY_BYTE[character.charCodeAt(0)] = CONTAINER_COST;
for (const character of ',:=&') COST_BY_BYTE[character.charCodeAt(0)] = VALUE_COST;

/**
 * Estimates how many bytes of memory it takes to parse a JSON or form body.
 * The body's length alone is a poor guide, because the three bytes `{},` create a whole object.
 * @param {Buffer} bytes
 */
function estimateParsingCost(bytes) {
  let cost = bytes.length * TEXT_COST_FACTOR;
  for (let i = 0; i < bytes.length; i++) cost += COST_BY_BYTE[bytes[i]];
  return cost;
}

/** A fixed amount of memory from which requests reserve bytes. A request keeps its bytes until its response closes. */
class Budget {
  #used = 0;
  /** @type {(() => void)[]} */
  #waiters = [];

  /** @param {number} share The budget's size, as a fraction of V8's heap limit. */
  constructor(share) {
    this.size = Math.floor(HEAP_LIMIT * share);
  }

  get used() {
    return this.#used;
  }

  /**
   * Reserves the given number of bytes if they are free, and reports whether it did.
   * @param {number} bytes
   */
  tryReserve(bytes) {
    if (this.#used + bytes > this.size) return false;
    this.#used += bytes;
    return true;
  }

  /**
   * Returns bytes to the budget, and wakes the requests that are waiting for memory.
   * @param {number} bytes
   */
  release(bytes) {
    this.#used -= bytes;
    for (const wake of this.#waiters.splice(0)) wake();
  }

  /**
   * Waits until the given number of bytes is free, and reserves them. The number must not exceed the budget's size.
   * @param {number} bytes
   */
  async reserveWhenFree(bytes) {
    while (!this.tryReserve(bytes)) {
      await new Promise((resolve) => this.#waiters.push(() => resolve(undefined)));
    }
  }
}

/** The budget for the raw bytes of request bodies. */
const received = new Budget(1 / 2);
/** The budget for decompressed and parsed request bodies. */
const parsed = new Budget(2 / 5);

/** How many bytes request bodies may ask for before makeRoom measures the process's memory again. */
const CHECK_INTERVAL_BYTES = HEAP_LIMIT / 16;
let bytesSinceCheck = 0;

/**
 * Reports whether the process has room for the given number of extra bytes, counting the memory that the function itself uses.
 * If memory is short, it first collects garbage. V8 would collect too late, because it does not count buffers against the heap limit.
 * @param {number} bytes
 */
function makeRoom(bytes) {
  bytesSinceCheck += bytes;
  if (bytesSinceCheck < CHECK_INTERVAL_BYTES) return true;
  bytesSinceCheck = 0;
  if (process.memoryUsage.rss() + bytes <= HEAP_LIMIT) return true;
  collectAllGarbage();
  return v8.getHeapStatistics().used_heap_size + received.used + bytes <= HEAP_LIMIT;
}

/** A body is stalled if its client has taken longer than STALL_TIMEOUT_MS to send MIN_PROGRESS_BYTES. */
const STALL_TIMEOUT_MS = 3000;
const MIN_PROGRESS_BYTES = 96 << 10;

/**
 * The bytes that one request body has reserved from the `received` budget.
 * When memory runs short, stalled bodies are aborted to free their bytes.
 */
class BodyReservation {
  /** @type {Set<BodyReservation>} The reservations whose bodies are still arriving. */
  static #arriving = new Set();
  #reservedBytes = 0;
  #lastProgress = { size: 0, at: 0 };
  #abort;

  /** @param {() => void} abort Called to refuse the request if its body stalls while another request needs the memory. */
  constructor(abort) {
    this.#abort = abort;
  }

  /**
   * Grows the reservation to `size`, the number of bytes received so far. It reports whether there was enough memory.
   * @param {number} size
   */
  growTo(size) {
    if (size <= MAX_UNCOUNTED_BYTES) return true;
    if (size - this.#lastProgress.size >= MIN_PROGRESS_BYTES) this.#lastProgress = { size, at: performance.now() };
    const growth = size - this.#reservedBytes;
    while (!makeRoom(growth) || !received.tryReserve(growth)) {
      const stalled = [...BodyReservation.#arriving].find((other) => other !== this && other.#isStalled());
      if (!stalled) return false;
      stalled.release();
      stalled.#abort();
    }
    this.#reservedBytes = size;
    BodyReservation.#arriving.add(this);
    return true;
  }

  #isStalled() {
    return performance.now() - this.#lastProgress.at > STALL_TIMEOUT_MS;
  }

  /** Records that reading the body has finished or been abandoned, so that the body is never treated as stalled. */
  markComplete() {
    BodyReservation.#arriving.delete(this);
  }

  release() {
    this.markComplete();
    received.release(this.#reservedBytes);
    this.#reservedBytes = 0;
  }
}

module.exports = { BodyReservation, MAX_UNCOUNTED_BYTES, TEXT_COST_FACTOR, makeRoom, estimateParsingCost, received, parsed };
