// This workflow takes a number of trivial steps, one after another. ../restate/service.js must do the same work.
module.exports = Stoke.workflow(async (step, steps) => {
  let total = 0;
  for (let i = 0; i < steps; i++) {
    total = await step.run(`step ${i}`, () => total + 1);
  }
  return `${total} steps on ${process.version}`;
});
