// This workflow sleeps until a time, which is in Unix milliseconds. It returns how many milliseconds late its next step began.
module.exports = Stoke.workflow(async (step, due) => {
  await step.sleep('until due', new Date(due));
  return step.run('lateness', () => Date.now() - due);
});
