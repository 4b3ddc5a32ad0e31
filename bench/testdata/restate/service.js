// This service has the workflow of ../workflows/count.js, written for Restate. Its argument is the port to listen on.
const http2 = require('node:http2');
const restate = require('@restatedev/restate-sdk');

const count = restate.workflow({
  name: 'count',
  handlers: {
    run: async (context, steps) => {
      let total = 0;
      for (let i = 0; i < steps; i++) {
        total = await context.run(`step ${i}`, () => total + 1);
      }
      return `${total} steps on ${process.version}`;
    },
  },
});

// restate.serve would listen on every address. HTTP/2 lets a run keep one stream for all its steps, as it does with restate.serve.
http2.createServer(restate.createEndpointHandler({ services: [count] })).listen(Number(process.argv[2]), '127.0.0.1');
