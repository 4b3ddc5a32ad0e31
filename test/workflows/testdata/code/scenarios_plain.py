"""The scenarios of scenarios.js that need no parallel steps, as a plain workflow."""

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


def failure_of(begin, *args, **options):
    """Returns what a workflow can see of the error that a step raises."""
    try:
        return begin(*args, **options)
    except stoke.StepError as error:
        name = type(error).__name__
        return {"class": name, "step": error.step, "type": error.type, "details": error.details}


def results(step, _):
    async def run_id():
        return step.run_id

    values = [step.run("value", lambda v=v: v) for v in [0, "", False, None, [1.5, {"a": []}]]]
    values.append(step.run("async", run_id))
    nothing = step.run("nothing", lambda: None)
    step.wait_for("go")
    return [values, nothing is None]


def echo(step, value):
    return step.run("echo", lambda: value)


def text(step, text):
    result = step.run(text, lambda: text)
    event = step.wait_for("go")
    response = step.call(text, "callee", {"echo": text})
    try:
        step.run("fail", lambda: throw(stoke.FinalError(text)))
    except stoke.StepError as error:
        return [result, event, response, str(error)]


def large(step, _):
    result = step.run("large", lambda: "é🔥" * 100_000)
    step.wait_for("go")
    return result == "é🔥" * 100_000


def retries(step, _):
    def flaky(attempt):
        return throw(Exception(attempt.key)) if attempt.attempt < 4 else attempt.key

    return step.run("flaky", flaky, backoff="40ms", max_backoff="80ms")


def errors(step, _):
    return [
        failure_of(step.run, "default", lambda: throw(DeclinedError("no")), backoff="1ms"),
        failure_of(step.run, "once", lambda: throw(DeclinedError("no")), retries=0),
        failure_of(step.run, "final", lambda: throw(stoke.FinalError("no"))),
    ]


def compensation(step, _):
    charge = step.run("charge", lambda: "ch_1")
    try:
        step.run("ship", lambda: throw(stoke.FinalError("no stock")))
    except stoke.StepError as error:
        step.wait_for("go")
        step.run("refund", lambda: charge)
        raise DeclinedError(f"refunded after {error}") from error


def sleep(step, _):
    step.sleep("text", "50ms")
    step.sleep("seconds", 0.05)
    step.sleep("past date", datetime.fromtimestamp(0, timezone.utc))
    step.sleep("long", "1200ms")
    return "awake"


def early_events(step, _):
    step.wait_for("go")
    return [step.wait_for("item"), step.wait_for("item", timeout="1ms")]


def timeout(step, _):
    return failure_of(step.wait_for, "never", timeout="20ms")


def calls(step, _):
    busy = {"errorType": "Busy", "cause": 7}
    return [
        step.call("json", "callee", {"echo": {"a": 1}}),
        step.call("flaky", "callee", {"status": 503, "failures": 2, "echo": "text"}, backoff="1ms"),
        failure_of(step.call, "refused", "callee", {"status": 400, "echo": {"why": "no"}}),
        failure_of(step.call, "typed", "callee", {"status": 500, "echo": busy}, retries=0),
    ]


def children(step, workflow):
    return [
        step.call("good", workflow, {"scenario": "echo", "value": "from the child"}),
        failure_of(step.call, "bad", workflow, {"scenario": "throws"}),
    ]


def throws(_step, _):
    raise DeclinedError("a bug between steps")


def sessions(step, _):
    session = uuid.uuid4().hex
    before = {step.run("before", lambda: session) for _ in range(20)}
    step.wait_for("go")
    after = {step.run("after", lambda: session) for _ in range(20)}
    return [len(before), len(before | after)]


def mismatch(step, _):
    session = uuid.uuid4().hex
    first = step.run("session", lambda: session)
    step.run("original" if first == session else "changed", lambda: 1)
    step.wait_for("go")


def result_not_json(step, _):
    step.run("total", lambda: {"sum": (1, 2)})


def output_not_json(_step, _):
    return {"sum": (1, 2)}


def nested(step, _):
    step.run("outer", lambda: step.run("inner", lambda: 1), retries=0)


def logs(step, _):
    async def second():
        print("in second")

    print("outside")
    step.run("first", lambda: print("in first"))
    step.run("second", second)
    step.wait_for("go")
    step.run("third", lambda: print("in third"))


def starts_and_signals(step, workflow):
    def start(value):
        request = {"scenario": "reply", "value": value}
        return stoke.start(workflow, request, id=f"{step.run_id}.started")

    first = step.run("start", lambda: start(step.run_id))
    second = step.run("start again", lambda: start("nobody"))
    return [[first, second], step.wait_for("reply")]


def reply(step, run):
    step.run("reply", lambda: stoke.signal(run, "reply", {"from": step.run_id}))


def unwinding(step, _):
    try:
        answer = step.wait_for("go")
    except Exception:
        answer = "caught"
    finally:
        step.run("finally", lambda: None)
    return answer


def cleans_up(step, workflow):
    try:
        if workflow:
            step.call("child", workflow, {"scenario": "cleansUp"})
        step.wait_for("never")
    except stoke.CancelledError:
        step.run("clean up", lambda: None)
        raise


def clean_up_fails(step, _):
    try:
        step.wait_for("never")
    except stoke.CancelledError:
        raise DeclinedError("cannot clean up") from None


def crashes(step, _):
    def crash(attempt):
        if attempt.attempt == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return attempt.attempt

    step.run("before", lambda: None)
    return step.run("crash", crash, retries=0)


def hangs(step, _):
    failure = failure_of(step.run, "hang", threading.Event().wait, retries=1, backoff="1ms")
    return step.run("after", lambda: failure)


SCENARIOS = {name.replace("_", ""): value for name, value in globals().copy().items()}


@stoke.workflow
def main(step, request):
    return SCENARIOS[request["scenario"].lower()](step, request.get("value"))
