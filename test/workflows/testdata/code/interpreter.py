"""The workflow of interpreter.js, in async Python."""

import asyncio
import inspect
import socket
import threading
import uuid

import stoke


def find_connection():
    """Returns the connection of this session, which the runtime has further up the stack."""
    frame = inspect.currentframe()
    while not isinstance(frame.f_locals.get("connection"), socket.socket):
        frame = frame.f_back
    return frame.f_locals["connection"]


def throw(error):
    raise error


class Interpreter:
    def __init__(self, step, crash_at):
        self.step = step
        self.crash_at = crash_at
        self.connection = find_connection()
        self.points = 0
        self.lock = threading.Lock()

    def pass_point(self, value):
        with self.lock:
            self.points += 1
            if self.points == self.crash_at:
                self.connection.shutdown(socket.SHUT_RDWR)
        return value

    async def run(self, name, work):
        result = self.step.run(name, lambda attempt: work(self.pass_point(attempt)), backoff="1ms")
        return self.pass_point(await result)

    async def sequence(self, nodes, path):
        return [await self.evaluate(node, f"{path}.{i}") for i, node in enumerate(nodes)]

    async def evaluate(self, node, path):
        op, nodes, step = node["op"], node.get("nodes"), self.step
        if op == "step":
            return await self.run(path, lambda _: path)
        if op == "flaky":
            return await self.run(path, lambda a: throw(OSError(path)) if a.attempt == 1 else path)
        if op == "sleep":
            await step.sleep(path, "1ms")
            return self.pass_point("slept")
        if op == "sequence":
            return await self.sequence(nodes, path)
        if op == "loop":
            return await self.sequence([nodes[0], nodes[0]], path)
        if op == "parallel":
            branches = [self.evaluate(each, f"{path}.{i}") for i, each in enumerate(nodes)]
            return await asyncio.gather(*branches)
        if op == "catch":
            values = await self.sequence(nodes, path)
            try:
                return await self.run(path, lambda _: throw(stoke.FinalError(path)))
            except stoke.StepError as error:
                return self.pass_point([values, error.type, str(error)])
        if op == "race":
            loser = step.wait_for(path)
            work = asyncio.create_task(self.sequence(nodes, path))
            entrants = [loser, work, step.sleep(path, "1d")]
            done, _ = await asyncio.wait(entrants, return_when=asyncio.FIRST_COMPLETED)
            winner = next(each for each in entrants if each in done).result()
            await self.run(path, lambda _: stoke.signal(step.run_id, path, "late"))
            return self.pass_point([winner, await loser])
        raise ValueError(f"there is no operation {op}")


@stoke.workflow
async def main(step, request):
    session = uuid.uuid4().hex
    is_first_session = await step.run("session", lambda: session) == session
    interpreter = Interpreter(step, request["crashAt"] if is_first_session else 0)
    value = await interpreter.evaluate(request["program"], "root")
    await step.run("end", lambda: None)
    return {"value": value, "points": interpreter.points, "wasReplayed": not is_first_session}
