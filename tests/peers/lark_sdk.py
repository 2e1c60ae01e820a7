"""A small bot on the official SDK. It prints what it saw as JSON."""

import json
import logging
import sys

import lark_oapi as lark
from lark_oapi.api.im.v1 import ListMessageRequest, ReplyMessageRequest, ReplyMessageRequestBody
from lark_oapi.event.callback.model.p2_card_action_trigger import P2CardActionTriggerResponse

BUTTON = {"tag": "button", "text": {"content": "Yes"}, "behaviors": [{"value": {"option": 1}}]}


def summary(data):
    message = data.event.message
    return {
        "id": message.message_id,
        "sender": data.event.sender.sender_id.open_id,
        "mentions": [mention.id.open_id for mention in message.mentions],
        "text": json.loads(message.content)["text"],
    }


def connect(url, app_id, secret):
    messages = lark.Client.builder().app_id(app_id).app_secret(secret).domain(url).build().im.v1.message

    def on_message(data):
        body = ReplyMessageRequestBody.builder().msg_type("interactive").reply_in_thread(True).uuid("once")
        body = body.content(json.dumps({"body": {"elements": [BUTTON]}})).build()
        reply = ReplyMessageRequest.builder().message_id(data.event.message.message_id).request_body(body)
        replies = [messages.reply(reply.build()).data for _ in range(2)]
        listing = ListMessageRequest.builder().container_id_type("thread").container_id(replies[0].thread_id)
        topic = messages.list(listing.sort_type("ByCreateTimeDesc").build()).data.items
        seen = {
            "heard": summary(data),
            "replies": [sent.message_id for sent in replies],
            "topic": [[item.message_id, item.sender.sender_type, item.root_id] for item in topic],
        }
        print(json.dumps(seen))

    def on_click(data):
        click = data.event
        option, card = click.action.value["option"], click.context.open_message_id
        toast = {"type": "info", "content": f"{click.operator.open_id} chose {option} on {card}"}
        return P2CardActionTriggerResponse({"toast": toast})

    handler = lark.EventDispatcherHandler.builder("", "").register_p2_im_message_receive_v1(on_message)
    handler = handler.register_p2_card_action_trigger(on_click).build()
    lark.ws.Client(app_id, secret, lark.LogLevel.ERROR, handler, url, auto_reconnect=False).start()


def webhook(key, token, headers, body):
    heard = []
    handler = lark.EventDispatcherHandler.builder(key, token)
    handler = handler.register_p2_im_message_receive_v1(lambda data: heard.append(summary(data))).build()
    request = lark.RawRequest()
    request.uri, request.headers, request.body = "/", dict(json.loads(headers)), body.encode()
    print(json.dumps([handler.do(request).status_code, heard]))


if __name__ == "__main__":
    # The SDK logs to standard output.
    lark.logger.handlers = [logging.StreamHandler(sys.stderr)]
    {"connect": connect, "webhook": webhook}[sys.argv[1]](*sys.argv[2:])
