/** @param {{request: {query: Record<string, string>}}} context */
module.exports = async ({ request }) => {
  const name = request.query.name ?? 'world';
  console.log(`greeting ${name}`);
  return { status: 200, headers: { 'Content-Type': 'text/plain' }, body: `Hello, ${name}!\n` };
};
