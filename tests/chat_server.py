"""A stand-in for a chat API, on loopback."""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.harness import run, toml_value
from tests.loopback import Handler, serving

Body = dict[str, Any]
# A status, headers and a body; None drops the connection.
Answer = tuple[int, dict[str, object], Any] | None


def completion(content: Any, finish: str = "stop", **message: Any) -> Answer:
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return 200, {}, {"model": "served-1", "system_fingerprint": "fp_1", "choices": [choice], "usage": usage}


def failure(
    status: int, message: str = "", code: str | None = None, headers: dict[str, object] | None = None
) -> Answer:
    return status, headers or {}, {"error": {"message": message, "code": code}}


def user_text(body: Body) -> str:
    return body["messages"][-1]["content"]


def echo(body: Body) -> Answer:
    return completion(user_text(body))


@dataclass
class ChatServer:
    respond: Callable[[Body], Answer]
    url: str = ""
    requests: list[Body] = field(default_factory=list)
    keys: set[str | None] = field(default_factory=set)
    open_now: int = 0
    most_open: int = 0


@contextmanager
def chat_server(respond: Callable[[Body], Answer] = echo) -> Iterator[ChatServer]:
    server, lock = ChatServer(respond), threading.Lock()

    class ChatHandler(Handler):
        def do_POST(self) -> None:
            assert self.path == "/v1/chat/completions"
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                server.requests.append(body)
                server.keys.add(self.headers["Authorization"])
                server.open_now += 1
                server.most_open = max(server.most_open, server.open_now)
            answer = server.respond(body)
            with lock:
                server.open_now -= 1
            if answer is not None:
                status, headers, content = answer
                self.answer(
                    status, headers, content if isinstance(content, bytes) else json.dumps(content).encode()
                )

    with serving(ChatHandler) as address:
        server.url = f"{address}/v1"
        yield server


def run_with_replies(folder: Path, reply: Callable[[str, int], str], **jobs: dict[str, Any]) -> Path:
    """Runs generate jobs whose replies are made up from the prompt and from how often it was asked before."""
    asked: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def respond(body: Body) -> Answer:
        return completion(reply(user_text(body), next(asked[user_text(body)])))

    with chat_server(respond) as server:
        study = {
            "model": {"name": "stand-in", "endpoint": server.url},
            "jobs": {name: {"kind": "generate", "max_tokens": 20, **job} for name, job in jobs.items()},
        }
        (folder / "study.toml").write_text(
            "".join(f"{key} = {toml_value(value)}\n" for key, value in study.items())
        )
        run(folder / "study.toml", folder / "out", env={"OPENAI_API_KEY": ""})
    return folder / "out"
