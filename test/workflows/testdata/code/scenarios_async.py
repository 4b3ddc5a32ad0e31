"""The scenarios of scenarios.js, as an async workflow."""

import asyncio
import os
import signal
import threading
import uuid
from datetime import datetime, timezone

import stoke


class DeclinedError(Exception):
    details = {"code": 51}


def throw(error):
    raise error


async def failure_of(step):
    """Returns what a workflow can see of the error that a step raises."""
    try:
        return await step
    except stoke.StepError as error:
        name = type(error).__name__
        return {"class": name, "step": error.step, "type": error.type, "details": error.details}


async def results(step, _):
    async def run_id():
        return step.run_id

    values = [
        await step.run("value", lambda v=v: v) for v in [0, "", False, None, [1.5, {"a": []}]]
    ]
    values.append(await step.run("async", run_id))
    nothing = await step.run("nothing", lambda: None)
    await step.wait_for("go")
    return [values, nothing is None]


async def echo(step, value):
    return await step.run("echo", lambda: value)


async def text(step, text):
    result = await step.run(text, lambda: text)
    event = await step.wait_for("go")
    response = await step.call(text, "callee", {"echo": text})
    try:
        await step.run("fail", lambda: throw(stoke.FinalError(text)))
    except stoke.StepError as error:
        return [result, event, response, str(error)]


async def large(step, _):
    result = await step.run("large", lambda: "é🔥" * 100_000)
    await step.wait_for("go")
    return result == "é🔥" * 100_000


async def retries(step, _):
    def flaky(attempt):
        return throw(Exception(attempt.key)) if attempt.attempt < 4 else attempt.key

    return await step.run("flaky", flaky, backoff="40ms", max_backoff="80ms")


async def errors(step, _):
    return [
        await failure_of(step.run("default", lambda: throw(DeclinedError("no")), backoff="1ms")),
        await failure_of(step.run("once", lambda: throw(DeclinedError("no")), retries=0)),
        await failure_of(step.run("final", lambda: throw(stoke.FinalError("no")))),
    ]


async def compensation(step, _):
    charge = await step.run("charge", lambda: "ch_1")
    try:
        await step.run("ship", lambda: throw(stoke.FinalError("no stock")))
    except stoke.StepError as error:
        await step.wait_for("go")
        await step.run("refund", lambda: charge)
        raise DeclinedError(f"refunded after {error}") from error


async def sleep(step, _):
    await step.sleep("text", "50ms")
    await step.sleep("seconds", 0.05)
    await step.sleep("past date", datetime.fromtimestamp(0, timezone.utc))
    await step.sleep("long", "1200ms")
    return "awake"


async def early_events(step, _):
    await step.wait_for("go")
    return [await step.wait_for("item"), await step.wait_for("item", timeout="1ms")]


async def timeout(step, _):
    return await failure_of(step.wait_for("never", timeout="20ms"))


async def calls(step, _):
    busy = {"errorType": "Busy", "cause": 7}
    return [
        await step.call("json", "callee", {"echo": {"a": 1}}),
        await step.call(
            "flaky", "callee", {"status": 503, "failures": 2, "echo": "text"}, backoff="1ms"
        ),
        await failure_of(step.call("refused", "callee", {"status": 400, "echo": {"why": "no"}})),
        await failure_of(step.call("typed", "callee", {"status": 500, "echo": busy}, retries=0)),
    ]


async def children(step, workflow):
    return [
        await step.call("good", workflow, {"scenario": "echo", "value": "from the child"}),
        await failure_of(step.call("bad", workflow, {"scenario": "throws"})),
    ]


async def throws(_step, _):
    raise DeclinedError("a bug between steps")


async def sessions(step, _):
    session = uuid.uuid4().hex
    before = {await step.run("before", lambda: session) for _ in range(20)}
    await step.wait_for("go")
    after = {await step.run("after", lambda: session) for _ in range(20)}
    return [len(before), len(before | after)]


async def mismatch(step, _):
    session = uuid.uuid4().hex
    first = await step.run("session", lambda: session)
    await step.run("original" if first == session else "changed", lambda: 1)
    await step.wait_for("go")


async def result_not_json(step, _):
    await step.run("total", lambda: {"sum": (1, 2)})


async def output_not_json(_step, _):
    return {"sum": (1, 2)}


async def nested(step, _):
    await step.run("outer", lambda: step.run("inner", lambda: 1), retries=0)


async def logs(step, _):
    async def second():
        print("in second")

    print("outside")
    await step.run("first", lambda: print("in first"))
    await step.run("second", second)
    await step.wait_for("go")
    await step.run("third", lambda: print("in third"))


async def starts_and_signals(step, workflow):
    def start(value):
        request = {"scenario": "reply", "value": value}
        return stoke.start(workflow, request, id=f"{step.run_id}.started")

    first = await step.run("start", lambda: start(step.run_id))
    second = await step.run("start again", lambda: start("nobody"))
    return [[first, second], await step.wait_for("reply")]


async def reply(step, run):
    await step.run("reply", lambda: stoke.signal(run, "reply", {"from": step.run_id}))


async def parallel(step, _):
    all_begun = threading.Barrier(3)

    def meet(n):
        all_begun.wait()
        return n

    results = await asyncio.gather(*(step.run(f"meet {n}", lambda n=n: meet(n)) for n in range(3)))
    await step.wait_for("go")
    return results


async def wide(step, _):
    results = await asyncio.gather(*(step.run(f"item {n}", lambda n=n: n) for n in range(120)))
    return results == list(range(120))


async def first_of(*steps):
    done, _ = await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)
    return next(each for each in steps if each in done).result()


async def race(step, _):
    decided = threading.Event()
    slow = step.run("slow", lambda: decided.wait() and "slow")
    winner = await first_of(slow, step.run("fast", lambda: "fast"))
    decided.set()
    await slow
    await step.wait_for("go")
    return winner


async def reminders(step, _):
    for count, pause in enumerate(["1ms", "1ms", "1d"]):
        if answer := await first_of(step.wait_for("answer"), step.sleep("remind later", pause)):
            return [count, answer]
        await step.run(f"remind {count}", lambda: None)


async def lost_wait(step, _):
    async def wait_in_task():
        return await step.wait_for("answer")

    await first_of(step.wait_for("answer"), step.sleep("give up", "1ms"))
    task = asyncio.create_task(wait_in_task())
    await first_of(task, step.sleep("give up", "1ms"))
    task.cancel()
    await step.wait_for("go")
    return await step.wait_for("answer")


async def raced_again(step, _):
    wait = step.wait_for("answer")
    for count, pause in enumerate(["1ms", "1ms", "1d"]):
        if answer := await first_of(wait, step.sleep("remind later", pause)):
            return [count, answer]


async def awaited_again(step, _):
    wait = step.wait_for("answer")
    await first_of(wait, step.sleep("give up", "1ms"))
    await step.wait_for("go")
    return await wait


async def unwinding(step, _):
    try:
        answer = await step.wait_for("go")
    except Exception:
        answer = "caught"
    finally:
        await step.run("finally", lambda: None)
    return answer


async def cleans_up(step, workflow):
    try:
        if workflow:
            await step.call("child", workflow, {"scenario": "cleansUp"})
        await step.wait_for("never")
    except stoke.CancelledError:
        await step.run("clean up", lambda: None)
        raise


async def clean_up_fails(step, _):
    try:
        await step.wait_for("never")
    except stoke.CancelledError:
        raise DeclinedError("cannot clean up") from None


async def crashes(step, _):
    def crash(attempt):
        if attempt.attempt == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return attempt.attempt

    await step.run("before", lambda: None)
    return await step.run("crash", crash, retries=0)


async def hangs(step, _):
    failure = await failure_of(step.run("hang", threading.Event().wait, retries=1, backoff="1ms"))
    return await step.run("after", lambda: failure)


SCENARIOS = {name.replace("_", ""): value for name, value in globals().copy().items()}


@stoke.workflow
async def main(step, request):
    return await SCENARIOS[request["scenario"].lower()](step, request.get("value"))
