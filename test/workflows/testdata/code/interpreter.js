// A workflow that interprets a program, which replay_local_test.go describes. Its first session crashes at the point input.crashAt.
'use strict';

const { randomUUID } = require('node:crypto');

// A session is one request. Breaking its connection is a crash that spares the other runs of the instance.
const connections = new Map();
require('node:diagnostics_channel').subscribe('http.server.request.start', ({ request, socket }) => {
  connections.set(request.headers['x-fission-request-id'], socket);
});

module.exports = Stoke.workflow(async (step, { program, crashAt }) => {
  const connection = connections.get(step.runId);
  const session = randomUUID();
  const isFirstSession = (await step.run('session', () => session)) === session;
  let points = 0;

  function passPoint(value) {
    if (++points === crashAt && isFirstSession) connection.destroy();
    return value;
  }

  const run = (name, work) => step.run(name, (attempt) => work(passPoint(attempt)), { backoff: '1ms' }).then(passPoint);

  async function sequence(nodes, path) {
    const values = [];
    for (const [i, node] of nodes.entries()) values.push(await evaluate(node, `${path}.${i}`));
    return values;
  }

  async function evaluate({ op, nodes }, path) {
    switch (op) {
      case 'step':
        return run(path, () => path);
      case 'flaky':
        return run(path, ({ attempt }) => (attempt === 1 ? Promise.reject(new Error(path)) : path));
      case 'sleep':
        await step.sleep(path, '1ms');
        return passPoint('slept');
      case 'sequence':
        return sequence(nodes, path);
      case 'loop':
        return sequence([nodes[0], nodes[0]], path);
      case 'parallel':
        return Promise.all(nodes.map((node, i) => evaluate(node, `${path}.${i}`)));
      case 'catch': {
        const values = await sequence(nodes, path);
        try {
          return await run(path, () => Promise.reject(new Stoke.FinalError(path)));
        } catch (error) {
          return passPoint([values, error.type, error.message]);
        }
      }
      case 'race': {
        const loser = step.waitFor(path);
        const winner = await Promise.race([loser, sequence(nodes, path), step.sleep(path, '1d')]);
        await run(path, () => Stoke.signal(step.runId, path, 'late'));
        return passPoint([winner, await loser]);
      }
    }
    throw new Error(`there is no operation ${op}`);
  }

  const value = await evaluate(program, 'root');
  // If the crash has come too late to stop a result, this step still needs a replay.
  await step.run('end', () => {});
  return { value, points, wasReplayed: !isFirstSession };
});
