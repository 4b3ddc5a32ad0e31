// A workflow whose input names one of the scenarios below. The Python files in this directory have the same scenarios.
'use strict';

const { randomUUID } = require('node:crypto');

const QUICKLY = { backoff: '1ms' };

class DeclinedError extends Error {
  details = { code: 51 };
}

function raise(error) {
  throw error;
}

/** Returns what a workflow can see of the error that a step throws. */
async function failureOf(step) {
  try {
    return await step;
  } catch (error) {
    if (!(error instanceof Stoke.StepError)) throw error;
    return { class: error.name, step: error.step, type: error.type, details: error.details ?? null };
  }
}

const scenarios = {
  async results(step) {
    const values = [];
    for (const value of [0, '', false, null, [1.5, { a: [] }]]) values.push(await step.run('value', () => value));
    values.push(await step.run('async', async () => step.runId));
    const nothing = await step.run('nothing', () => {});
    await step.waitFor('go');
    return [values, nothing === undefined];
  },

  async echo(step, value) {
    return step.run('echo', () => value);
  },

  async text(step, text) {
    const result = await step.run(text, () => text);
    const event = await step.waitFor('go');
    const response = await step.call(text, 'callee', { echo: text });
    const message = await step.run('fail', () => raise(new Stoke.FinalError(text))).catch((error) => error.message);
    return [result, event, response, message];
  },

  async large(step) {
    const result = await step.run('large', () => 'é🔥'.repeat(100_000));
    await step.waitFor('go');
    return result === 'é🔥'.repeat(100_000);
  },

  async retries(step) {
    return step.run('flaky', ({ attempt, key }) => (attempt < 4 ? raise(new Error(key)) : key), { backoff: '40ms', maxBackoff: '80ms' });
  },

  async errors(step) {
    return [
      await failureOf(step.run('default', () => raise(new DeclinedError('no')), QUICKLY)),
      await failureOf(step.run('once', () => raise(new DeclinedError('no')), { retries: 0 })),
      await failureOf(step.run('final', () => raise(new Stoke.FinalError('no')))),
    ];
  },

  async compensation(step) {
    const charge = await step.run('charge', () => 'ch_1');
    try {
      await step.run('ship', () => raise(new Stoke.FinalError('no stock')));
    } catch (error) {
      await step.waitFor('go');
      await step.run('refund', () => charge);
      throw new DeclinedError(`refunded after ${error.message}`, { cause: error });
    }
  },

  async sleep(step) {
    await step.sleep('text', '50ms');
    await step.sleep('seconds', 0.05);
    await step.sleep('past date', new Date(0));
    await step.sleep('long', '1200ms');
    return 'awake';
  },

  async earlyEvents(step) {
    await step.waitFor('go');
    return [await step.waitFor('item'), await step.waitFor('item', { timeout: '1ms' })];
  },

  async timeout(step) {
    return failureOf(step.waitFor('never', { timeout: '20ms' }));
  },

  async calls(step) {
    return [
      await step.call('json', 'callee', { echo: { a: 1 } }),
      await step.call('flaky', 'callee', { status: 503, failures: 2, echo: 'text' }, QUICKLY),
      await failureOf(step.call('refused', 'callee', { status: 400, echo: { why: 'no' } })),
      await failureOf(step.call('typed', 'callee', { status: 500, echo: { errorType: 'Busy', cause: 7 } }, { retries: 0 })),
    ];
  },

  async children(step, workflow) {
    return [
      await step.call('good', workflow, { scenario: 'echo', value: 'from the child' }),
      await failureOf(step.call('bad', workflow, { scenario: 'throws' })),
    ];
  },

  async throws() {
    throw new DeclinedError('a bug between steps');
  },

  async sessions(step) {
    const session = randomUUID();
    const sessions = new Set();
    for (let i = 0; i < 20; i++) sessions.add(await step.run('before', () => session));
    const before = sessions.size;
    await step.waitFor('go');
    for (let i = 0; i < 20; i++) sessions.add(await step.run('after', () => session));
    return [before, sessions.size];
  },

  async mismatch(step) {
    const session = randomUUID();
    const first = await step.run('session', () => session);
    await step.run(first === session ? 'original' : 'changed', () => 1);
    await step.waitFor('go');
  },

  async resultNotJSON(step) {
    await step.run('total', () => ({ sum: NaN }));
  },

  async outputNotJSON() {
    return { sum: NaN };
  },

  async nested(step) {
    await step.run('outer', () => step.run('inner', () => 1), { retries: 0 });
  },

  async logs(step) {
    console.log('outside');
    await step.run('first', () => console.log('in first'));
    await step.run('second', async () => console.log('in second'));
    await step.waitFor('go');
    await step.run('third', () => console.log('in third'));
  },

  async startsAndSignals(step, workflow) {
    const id = `${step.runId}.started`;
    const start = (value) => Stoke.start(workflow, { scenario: 'reply', value }, { id });
    const ids = [await step.run('start', () => start(step.runId)), await step.run('start again', () => start('nobody'))];
    return [ids, await step.waitFor('reply')];
  },

  async reply(step, run) {
    await step.run('reply', () => Stoke.signal(run, 'reply', { from: step.runId }));
  },

  // No step can end before all three have begun.
  async parallel(step) {
    let count = 0;
    let release;
    const allBegun = new Promise((resolve) => (release = resolve));
    const meet = (n) => step.run(`meet ${n}`, () => (++count === 3 && release(), allBegun.then(() => n)));
    const results = await Promise.all([0, 1, 2].map(meet));
    await step.waitFor('go');
    return results;
  },

  async wide(step) {
    const results = await Promise.all(Array.from({ length: 120 }, (_, n) => step.run(`item ${n}`, () => n)));
    return results.every((result, n) => result === n);
  },

  // Both results are stored before the replay, and the loser is the step that began first.
  async race(step) {
    let release;
    const decided = new Promise((resolve) => (release = resolve));
    const slow = step.run('slow', () => decided.then(() => 'slow'));
    const winner = await Promise.race([slow, step.run('fast', () => 'fast')]);
    release();
    await slow;
    await step.waitFor('go');
    return winner;
  },

  async reminders(step) {
    for (let reminders = 0; ; reminders++) {
      const answer = await Promise.race([step.waitFor('answer'), step.sleep('remind later', reminders < 2 ? '1ms' : '1d')]);
      if (answer) return [reminders, answer];
      await step.run(`remind ${reminders}`, () => {});
    }
  },

  async lostWait(step) {
    await Promise.race([step.waitFor('answer'), step.sleep('give up', '1ms')]);
    await Promise.any([step.waitFor('answer').then((answer) => answer), step.sleep('give up', '1ms')]);
    await step.waitFor('go');
    return step.waitFor('answer');
  },

  async racedAgain(step) {
    const wait = step.waitFor('answer');
    for (let reminders = 0; ; reminders++) {
      const answer = await Promise.race([wait, step.sleep('remind later', reminders < 2 ? '1ms' : '1d')]);
      if (answer) return [reminders, answer];
    }
  },

  async awaitedAgain(step) {
    const wait = step.waitFor('answer');
    await Promise.race([wait, step.sleep('give up', '1ms')]);
    await step.waitFor('go');
    return await wait;
  },

  async cleansUp(step, workflow) {
    try {
      await (workflow ? step.call('child', workflow, { scenario: 'cleansUp' }) : step.waitFor('never'));
    } catch (error) {
      if (error instanceof Stoke.CancelledError) await step.run('clean up', () => {});
      throw error;
    }
  },

  async cleanUpFails(step) {
    await step.waitFor('never').catch(() => raise(new DeclinedError('cannot clean up')));
  },

  async crashes(step) {
    await step.run('before', () => {});
    return step.run('crash', ({ attempt }) => (attempt === 1 ? process.kill(process.pid, 'SIGKILL') : attempt), { retries: 0 });
  },

  async hangs(step) {
    const failure = await failureOf(step.run('hang', () => new Promise(() => {}), { retries: 1, ...QUICKLY }));
    return step.run('after', () => failure);
  },
};

module.exports = Stoke.workflow(async (step, input) => scenarios[input.scenario](step, input.value));
