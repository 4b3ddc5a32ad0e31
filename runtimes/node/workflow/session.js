// Executes one session of a workflow's run. docs/workflow-protocol.md describes the messages.
//
// The session acts on one message at a time, and lets the workflow go as far as it can before it takes the next message.
// The same results in the same order therefore lead to the same steps, whether they arrive slowly or all at once in a replay.
'use strict';

const { createHash } = require('node:crypto');
const { waitUntil } = require('../background');
const { currentStep, runInStepContext } = require('../requestlog');
const { invalidArgument } = require('../sdk/errors');
const { encodeJSON } = require('../sdk/json');
const { FinalError, errorOfStep, recordOf } = require('./errors');
const { WaitPromise } = require('./races');
const { createSteps } = require('./steps');

/**
 * @typedef {object} PendingStep A step whose result the workflow has not had.
 * @property {number} number
 * @property {string} name
 * @property {Function} [work]
 * @property {Promise<any>} promise
 * @property {(value: unknown) => void} resolve
 * @property {(error: unknown) => void} reject
 * @property {boolean} isAttempted Whether an attempt is in progress, or has succeeded.
 */

class Session {
  /** @type {Map<number, PendingStep>} */
  #pending = new Map();
  /** @type {Set<Promise<void>>} */
  #attempts = new Set();
  #stepCount = 0;
  #resultCount = 0;
  #mayStart = 0;
  #run = { id: '', uid: '' };

  /** @type {any[]} The messages that have been received. Those before #handledCount have been acted on. */
  #inbox = [];
  #handledCount = 0;
  #outbox = '';
  #isSettling = false;
  #hasWorkflowEnded = false;
  #isClosed = false;

  /**
   * @param {Function} workflow
   * @param {import('node:http').ServerResponse} response
   * @param {(error: unknown) => string} formatStack
   */
  constructor(workflow, response, formatStack) {
    this.workflow = workflow;
    this.response = response;
    this.formatStack = formatStack;
  }

  /** @param {any} message */
  receive(message) {
    this.#inbox.push(message);
    if (!this.#isSettling) this.#proceed();
  }

  /** Ends the session. The workflow is left where it is, and never goes on. */
  close() {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.response.end(this.#outbox);
    for (const attempt of this.#attempts) waitUntil(attempt);
  }

  /**
   * Announces a step, and returns the promise of its result.
   * @param {{name: string, kind: string} & Record<string, unknown>} description
   * @param {Function} [work]
   * @returns {Promise<any>}
   */
  begin(description, work) {
    const { name, kind } = description;
    const outer = currentStep();
    if (outer !== undefined) throw invalidArgument(`step "${name}" is inside step "${outer}"; a step's function cannot have steps`);
    if (this.#isClosed || this.#hasWorkflowEnded) return new Promise(() => {});

    const step = /** @type {PendingStep} */ ({ number: ++this.#stepCount, name, work, isAttempted: false });
    step.promise = new (kind === 'wait' ? WaitPromise : Promise)((resolve, reject) => {
      step.resolve = resolve;
      step.reject = reject;
    });
    this.#pending.set(step.number, step);
    const started = kind === 'run' && step.number === this.#mayStart;
    this.#send({ type: 'step', step: step.number, after: this.#resultCount, started, ...description });
    if (started) this.#beginAttempt(step, 1);
    return step.promise;
  }

  /** @param {object} message */
  #send(message) {
    this.#outbox += `${JSON.stringify(message)}\n`;
    this.#proceedOnceSettled();
  }

  /** Calls #proceed after every promise that can go on has gone on. */
  #proceedOnceSettled() {
    if (this.#isSettling) return;
    this.#isSettling = true;
    setImmediate(() => {
      this.#isSettling = false;
      this.#proceed();
    });
  }

  /** Acts on the next message. If there is none to act on, it sends what the session has to say. */
  #proceed() {
    if (this.#isClosed) return;
    const message = this.#inbox[this.#handledCount];
    if (message && this.#canHandle(message)) {
      this.#inbox[this.#handledCount++] = undefined;
      this.#handle(message);
      this.#proceedOnceSettled();
      return;
    }
    if (this.#hasWorkflowEnded && this.#attempts.size === 0) {
      this.close();
      return;
    }
    const text = this.#outbox + this.#idleLine();
    this.#outbox = '';
    if (text) this.response.write(text);
  }

  /**
   * In a replay, a result can arrive before the workflow has reached its step. A result for a step with another name is never given.
   * @param {any} message
   */
  #canHandle(message) {
    return message.type !== 'result' || this.#pending.get(message.step)?.name === message.name;
  }

  /** @param {any} message */
  #handle(message) {
    this.#mayStart = message.mayStart ?? this.#mayStart;
    const step = /** @type {PendingStep} */ (this.#pending.get(message.step));
    if (message.type === 'start') {
      this.#run = message.run;
      this.#executeWorkflow(message.input);
    } else if (message.type === 'attempt') {
      this.#beginAttempt(step, message.attempt);
    } else if (message.type === 'result') {
      this.#deliverResult(step, message);
    }
  }

  /**
   * @param {PendingStep} step
   * @param {{output?: unknown, error?: import('./errors').ErrorRecord}} result
   */
  #deliverResult(step, { output, error }) {
    this.#pending.delete(step.number);
    this.#resultCount++;
    if (!error) {
      step.resolve(output);
      return;
    }
    // The workflow may await the step later, or may have left it behind in a race. Neither is an unhandled rejection.
    step.promise.catch(() => {});
    step.reject(errorOfStep(step, error));
  }

  /** Returns the message that says what the workflow waits for, or '' if it waits only for its own attempts. */
  #idleLine() {
    const waiting = [...this.#pending.values()].filter((step) => !step.isAttempted);
    if (waiting.length === 0) return '';
    const listening = waiting.filter(({ promise }) => promise instanceof WaitPromise && promise.isListenedTo()).map((step) => step.number);
    return `${JSON.stringify({ type: 'idle', received: this.#inbox.length, listening })}\n`;
  }

  /** @param {unknown} input */
  async #executeWorkflow(input) {
    let ending;
    try {
      const output = await this.workflow(createSteps(this, this.#run.id), input);
      if (output !== undefined) encodeJSON(output, "the workflow's output");
      ending = { output };
    } catch (error) {
      ending = { error: recordOf(error, this.formatStack) };
    }
    this.#hasWorkflowEnded = true;
    this.#send({ type: 'end', after: this.#resultCount, ...ending });
  }

  /**
   * @param {PendingStep} step
   * @param {number} attempt
   */
  #beginAttempt(step, attempt) {
    step.isAttempted = true;
    const execution = runInStepContext(step, () => this.#attempt(step, attempt)).then((outcome) => {
      this.#attempts.delete(execution);
      step.isAttempted = !outcome.error;
      this.#send({ type: 'done', step: step.number, ...outcome });
    });
    this.#attempts.add(execution);
  }

  /**
   * Calls a step's function, and returns the fields of the message that reports the outcome.
   * @param {PendingStep} step
   * @param {number} attempt
   */
  async #attempt({ number, name, work }, attempt) {
    const { uid } = this.#run;
    /** @type {Stoke.Attempt} */
    const context = {
      attempt,
      get key() {
        return createHash('sha256').update(`${uid}/${number}/${name}`).digest('hex').slice(0, 32);
      },
    };
    let hasReturned = false;
    try {
      // The function never runs inside the call of step.run, since it could not do so in a later session.
      await undefined;
      const output = await work?.(context);
      hasReturned = true;
      if (output !== undefined) encodeJSON(output, `the result of step "${name}"`);
      return { output };
    } catch (error) {
      // A function that has returned has done its work, so a retry would do that work twice.
      return { error: recordOf(error, this.formatStack), final: hasReturned || error instanceof FinalError };
    }
  }
}

module.exports = { Session };
