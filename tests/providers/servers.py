"""Providers on loopback that apply their documented rules, and LangChain's own client for each."""

import hashlib
import json
import re
from itertools import pairwise

from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_deepseek import ChatDeepSeek
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_mistralai import ChatMistralAI

from model_server import ChatCompletions, Gemini, Handler, Refused, chat_call

THINKING = {"type": "enabled", "budget_tokens": 1024}


def require(rule, message):
    if not rule:
        raise Refused(message)


class Mistral(ChatCompletions):
    def read(self):
        messages = self.sent["messages"]
        roles = [each["role"] for each in messages]
        require(roles[-1] in ("user", "tool"), "Expected last role User or Tool.")
        require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'.")
        for call in (call for each in messages for call in each.get("tool_calls", ())):
            require(
                re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), "A tool call's id must be 9 letters or digits."
            )
        return self.sent

    def write(self, message):
        """As its reasoning models reply."""
        parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}]
        parts += [{"type": "text", "text": message["content"]}] if message.get("content") else []
        calls = [call | {"id": call["id"][-9:]} for call in message.get("tool_calls", ())]
        return super().write(message | {"content": parts, "tool_calls": calls or None})


class DeepSeek(ChatCompletions):
    def read(self):
        messages = self.sent["messages"]
        asked = max(at for at, each in enumerate(messages) if each["role"] == "user")
        for each in messages[asked:]:
            require(not each.get("tool_calls") or each.get("reasoning_content"), "Missing reasoning_content.")
        return self.sent

    def write(self, message):
        return super().write(message | {"reasoning_content": "Hmm."})


class Claude:
    """With extended thinking, each block of which is signed for the request that led to it."""

    def __init__(self, sent):
        self.system, self.tools, self.turns = sent.get("system"), sent.get("tools", []), sent["messages"]

    def read(self):
        roles = [each["role"] for each in self.turns]
        require(roles[0] == roles[-1] == "user", "The conversation must start and end with a user message.")
        messages, is_thinking = [], True
        for at, turn in enumerate(self.turns):
            blocks = self.blocks(turn)
            for block in blocks:
                if block["type"] == "thinking":
                    require(block["signature"] == self.signature(at), "Invalid signature in thinking block.")
                elif block["type"] == "tool_use":
                    messages.append(chat_call(block["id"], block["name"], json.dumps(block["input"])))
                    is_thinking = blocks[0]["type"] == "thinking"
                elif block["type"] == "tool_result":
                    messages.append({"role": "tool", "content": json.dumps(block["content"])})
                else:
                    require(block["text"].strip(), "Text content blocks must not be empty.")
                    messages.append({"role": turn["role"], "content": block["text"]})
                    is_thinking |= turn["role"] == "user"
        # The real one may instead switch thinking off and say nothing, which a test must not miss.
        require(is_thinking, "Expected a thinking block before tool_use.")
        tools = [
            {"function": {"name": each["name"], "parameters": each["input_schema"]}} for each in self.tools
        ]
        return {"model": "boss", "messages": messages, "tools": tools}

    def write(self, message):
        content = self.content(message)
        return {
            "id": f"msg_{self.signature(len(self.turns))}",
            "type": "message",
            "role": "assistant",
            "model": "boss",
            "content": content,
            "stop_reason": "tool_use" if message.get("tool_calls") else "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 1},
        }

    def content(self, message):
        blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": self.signature(len(self.turns))}]
        blocks += [{"type": "text", "text": message["content"]}] if message.get("content") else []
        for call in message.get("tool_calls", ()):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        return blocks

    def blocks(self, turn):
        content = turn["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def signature(self, turns):
        before = [self.system, self.tools, [self.blocks(each) for each in self.turns[:turns]]]
        return hashlib.sha256(json.dumps(before, sort_keys=True).encode()).hexdigest()


class Bedrock(Claude):
    """Claude through the Converse API."""

    def __init__(self, sent):
        specs = [each["toolSpec"] for each in sent.get("toolConfig", {}).get("tools", ())]
        super().__init__(
            sent | {"tools": [each | {"input_schema": each["inputSchema"]["json"]} for each in specs]}
        )

    def read(self):
        require(
            all(one["role"] != other["role"] for one, other in pairwise(self.turns)), "Roles must alternate."
        )
        return super().read()

    def blocks(self, turn):
        return [self.block(*part) for each in turn["content"] for part in each.items()]

    def block(self, kind, value):
        if kind == "text":
            return {"type": "text", "text": value}
        if kind == "reasoningContent":
            return {"type": "thinking", **value["reasoningText"]}
        require(self.tools, "The toolConfig field must be defined when using toolUse and toolResult.")
        return {"type": "tool_use" if kind == "toolUse" else "tool_result", "id": value["toolUseId"], **value}

    def write(self, message):
        thinking, *rest = self.content(message)
        content = [
            {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": thinking["signature"]}}}
        ]
        for each in rest:
            use = {"toolUseId": each.get("id"), "name": each.get("name"), "input": each.get("input")}
            content.append({"text": each["text"]} if each["type"] == "text" else {"toolUse": use})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if message.get("tool_calls") else "end_turn",
            "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
            "metrics": {"latencyMs": 1},
        }


WIRES = {"claude": Claude, "bedrock": Bedrock, "mistral": Mistral, "deepseek": DeepSeek}


class Providers(Handler):
    """The first part of the path names the provider. What it refuses is kept in the server's `refusals`."""

    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider = self.path.split("/")[1]
        wire = Gemini(sent, self.path) if provider == "gemini" else WIRES[provider](sent)
        try:
            request = wire.read()
        except Refused as error:
            self.server.refusals.append(str(error))
            return self.send(400, json.dumps({"message": str(error), "error": {"message": str(error)}}))
        self.server.requests.append(request)
        reply = self.server.script(request)
        if reply == 400:
            return self.send(400, json.dumps({"message": "Too long.", "error": {"message": "Too long."}}))
        message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
        return self.send(200, json.dumps(wire.write(message)))


CLIENTS = {
    "claude": lambda url: ChatAnthropic(
        model="claude-sonnet-4-5",
        base_url=url,
        api_key="-",
        thinking=THINKING,
        max_tokens=2048,
        max_retries=0,
    ),
    "bedrock": lambda url: ChatBedrockConverse(
        model="anthropic.claude-sonnet-4-5",
        base_url=url,
        region_name="us-east-1",
        aws_access_key_id="-",
        aws_secret_access_key="-",
        additional_model_request_fields={"thinking": THINKING},
    ),
    "gemini": lambda url: ChatGoogleGenerativeAI(
        model="gemini-flash-latest", base_url=url, api_key="-", max_retries=1
    ),
    "mistral": lambda url: ChatMistralAI(model="magistral-medium", base_url=url, api_key="-", max_retries=1),
    "deepseek": lambda url: ChatDeepSeek(model="deepseek-reasoner", api_base=url, api_key="-", max_retries=0),
}
