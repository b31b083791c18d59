"""A scripted language model on loopback, behind Chat Completions, the Responses API and Gemini's API.

A script gets every request in the form of Chat Completions, and answers in that form. A request to one of the
other two has its original under "sent", and is refused where its provider would refuse it.
"""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FILTERED = 400, {"message": "The prompt was filtered by the content policy.", "code": "content_filter"}
REFUSAL = "I'm sorry, but I can't help with that request."
FAILURES = {"401": 401, "429": 429, "filtered": FILTERED, "refusal": REFUSAL}
"""Replies with which a real provider names nobody."""


def tool_calls(*calls):
    """A reply that calls tools, each given as `(name, arguments)`."""
    return {
        "content": None,
        "tool_calls": [
            {
                "id": f"call_{uuid.uuid4().hex}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for name, arguments in calls
        ],
    }


class ModelServer(ThreadingHTTPServer):
    """Answers with `script(request)`: a text, a message's fields, an HTTP status, or `(status, error)`."""

    request_queue_size = 128

    def __init__(self, script=lambda request: "Done."):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.requests, self.sent_headers = script, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.held = {}
        """What the Responses API holds, by the id of an item, a response or a conversation."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def calls_to(self, model):
        return [request for request in self.requests if request["model"] == model]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/responses"):
            wire = Responses(sent, self.server.held)
        elif "generatecontent" in self.path.lower():
            wire = Gemini(sent, self.path)
        else:
            wire = ChatCompletions(sent)
        try:
            request = wire.read()
        except Refused as error:
            return self.send(400, json.dumps({"error": {"code": 400, "message": str(error)}}))
        self.server.requests.append(request)
        self.server.sent_headers.append(str(self.headers))
        reply = self.server.script(request)
        if isinstance(reply, int):
            reply = reply, {"message": "scripted failure"}
        if isinstance(reply, tuple):
            return self.send(reply[0], json.dumps({"error": reply[1]}))
        message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
        if not wire.streams:
            return self.send(200, json.dumps(wire.write(message)))
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in wire.stream(message))
        return self.send(200, events + wire.end, "text/event-stream")

    def send(self, status, body, content_type="application/json"):
        try:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body.encode())))
            self.send_header("Retry-After-Ms", "1")  # A client's own retries need not slow a test.
            self.end_headers()
            self.wfile.write(body.encode())
        except ConnectionError:
            pass  # the client gave up waiting, as some tests want

    def log_message(self, *_):
        pass


class Refused(Exception):
    pass


class ChatCompletions:
    end = "data: [DONE]\n\n"

    def __init__(self, sent):
        self.sent, self.streams = sent, sent.get("stream")

    def read(self):
        return self.sent

    def write(self, message, kind="chat.completion", field="message"):
        finish_reason = "tool_calls" if message.get("tool_calls") else "stop"
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": kind,
            "created": 0,
            "model": self.sent["model"],
            "choices": [{"index": 0, "finish_reason": finish_reason, field: message}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }

    def stream(self, message):
        for index, call in enumerate(message.get("tool_calls", ())):
            call["index"] = index
        yield self.write(message, "chat.completion.chunk", "delta")


def chat_call(call_id, name, arguments):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Responses:
    end = ""

    def __init__(self, sent, held):
        self.sent, self.held, self.streams = sent, held, sent.get("stream")
        self.items = [
            *held.get(sent.get("previous_response_id") or sent.get("conversation"), ()),
            *sent["input"],
        ]

    def read(self):
        messages = [{"role": "system", "content": text} for text in [self.sent.get("instructions")] if text]
        calls = set()
        for item in self.items:
            if item.get("id") and item["id"] not in self.held:
                raise Refused(f"Item with id '{item['id']}' not found.")
            if "provider_data" in item:
                raise Refused("Unknown parameter: 'provider_data'.")
            if item.get("type") == "function_call":
                calls.add(item["call_id"])
                messages.append(chat_call(item["call_id"], item["name"], item["arguments"]))
            elif item.get("type") == "function_call_output":
                if item["call_id"] not in calls:
                    raise Refused(f"No tool call found for function call output {item['call_id']}.")
                messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            else:
                content = item["content"]
                text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
                messages.append({"role": item["role"], "content": text})
        tools = [{"type": "function", "function": tool} for tool in self.sent.get("tools", ())]
        return {"model": self.sent["model"], "messages": messages, "tools": tools, "sent": self.sent}

    def write(self, message):
        output = []
        if message.get("content"):
            part = {"type": "output_text", "text": message["content"], "annotations": []}
            output.append({"type": "message", "role": "assistant", "content": [part]})
        for call in message.get("tool_calls", ()):
            output.append({"type": "function_call", "call_id": call["id"], **call["function"]})
        for item in output:
            item |= {"id": f"item_{uuid.uuid4().hex}", "status": "completed"}
            self.held[item["id"]] = [item]
        response_id = f"resp_{uuid.uuid4().hex}"
        self.held[self.sent.get("conversation") or response_id] = [*self.items, *output]
        return {
            "id": response_id,
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "model": self.sent["model"],
            "output": output,
            "usage": {
                "input_tokens": 1,
                "output_tokens": 1,
                "total_tokens": 2,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def stream(self, message):
        response = self.write(message)
        yield {"type": "response.created", "response": response | {"output": [], "usage": None}}
        for index, item in enumerate(response["output"]):
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            for part in item.get("content", ()):
                yield {"type": "response.output_text.delta", "output_index": index, "delta": part["text"]}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": response}


class Gemini:
    end = ""

    def __init__(self, sent, path):
        self.sent, self.streams = sent, "streamGenerateContent" in path
        self.model = re.search(r"models/(.+):", path)[1]

    def read(self):
        system = self.sent.get("systemInstruction", {}).get("parts", ())
        messages = [{"role": "system", "content": part["text"]} for part in system]
        unsigned = []  # Gemini 3 checks the first call of each step since the user's last text.
        for content in self.sent["contents"]:
            parts = content["parts"]
            if text := "\n".join(part["text"] for part in parts if "text" in part):
                messages.append(
                    {"role": "assistant" if content["role"] == "model" else "user", "content": text}
                )
                unsigned = unsigned if content["role"] == "model" else []
            calls = [part for part in parts if "functionCall" in part]
            unsigned += [part for part in calls[:1] if not part.get("thoughtSignature")]
            for call in (part["functionCall"] for part in calls):
                messages.append(chat_call(call["name"], call["name"], json.dumps(call.get("args", {}))))
            for result in (part["functionResponse"] for part in parts if "functionResponse" in part):
                text = json.dumps(result["response"])
                messages.append({"role": "tool", "tool_call_id": result["name"], "content": text})
        if unsigned:
            raise Refused("Function call is missing a thought_signature in functionCall parts.")
        declared = [each for tool in self.sent.get("tools", ()) for each in tool["functionDeclarations"]]
        tools = [{"type": "function", "function": each} for each in declared]
        return {"model": self.model, "messages": messages, "tools": tools, "sent": self.sent}

    def write(self, message):
        parts = [{"text": message["content"]}] if message.get("content") else []
        for call in (each["function"] for each in message.get("tool_calls", ())):
            function = {"name": call["name"], "args": json.loads(call["arguments"])}
            parts.append({"functionCall": function, "thoughtSignature": "c2lnbmVk"})
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
        }

    def stream(self, message):
        if text := message.get("content"):
            first, rest = text[:2], text[2:]
            yield {"candidates": [{"content": {"role": "model", "parts": [{"text": first}]}}]}
            message = message | {"content": rest}
        yield self.write(message)
