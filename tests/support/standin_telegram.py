"""Telegram's Bot API on loopback, with its limits and its errors, and the people at the other end."""

import itertools
import json
import math
import re
import threading
import time
from dataclasses import dataclass, field
from email import message_from_bytes
from email.policy import HTTP
from html import unescape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

from tests.support.waiting import eventually

TOKEN = "7012345678:AAF-standin_0123456789abcdefghijklmn"
BOT = {"id": 7012345678, "is_bot": True, "first_name": "Team", "username": "team_bot"}
OWNER = {"id": 5_000_000_001, "is_bot": False, "first_name": "Owner", "username": "the_owner"}
STRANGER = {"id": 5_000_000_002, "is_bot": False, "first_name": "Owner"}
REACTIONS = "👍👎❤🔥👀😴🤔👌✍"
UPLOADS = {"photo": 10 * 2**20, "document": 50 * 2**20, "voice": 50 * 2**20}
_TAGS = ("b", "i", "u", "s", "a", "code", "pre", "blockquote")
_RIGHTS = (
    "be_edited manage_chat delete_messages manage_video_chats restrict_members promote_members change_info "
    "invite_users post_stories edit_stories delete_stories"
)


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        self.body |= {"parameters": parameters} if parameters else {}


def bad(description, **parameters):
    return ApiError(400, f"Bad Request: {description}", **parameters)


def parsed(markup, mode="HTML"):
    """The text that is shown, or the error that Telegram gives."""
    if len(markup.encode()) > 32768:
        raise bad("text is too long")
    text, opened = ("", []) if mode == "HTML" else (markup, [])
    for piece in re.split(r"(<[^<>]*>)", markup) if mode == "HTML" else ():
        if not (tag := re.fullmatch(r'<(/?)([a-z]+)(?: (?:href|class)="[^"]*")?>', piece)):
            if re.search(r"[<>]|&(?!(lt|gt|amp|quot|#\d+|#x[\da-f]+);)", piece):
                raise bad("can't parse entities: unescaped character")
            text += unescape(piece)
        elif tag[1]:
            if not opened or opened.pop() != tag[2]:
                raise bad("can't parse entities: unmatched end tag")
        elif tag[2] not in _TAGS or tag[2] in opened or "code" in opened or ("pre" in opened and tag[2] != "code"):
            raise bad(f"can't parse entities: unsupported start tag {tag[2]}")
        else:
            opened.append(tag[2])
    if opened:
        raise bad("can't parse entities: can't find end tag")
    if not text.strip():
        raise bad("message text is empty")
    if len(text.encode("utf-16-le")) > 2 * 4096:
        raise bad("message is too long")
    return text.strip()


@dataclass
class Chat:
    id: int
    forum: bool = False
    admin: bool = True
    topics: dict = field(default_factory=dict)
    closed: set = field(default_factory=set)
    shut: str = ""
    moved_to: int = 0
    calls: list = field(default_factory=list)
    not_before: float = 0

    def json(self):
        if self.id > 0:
            return {"id": self.id, "type": "private"}
        return {"id": self.id, "type": "supergroup" if self.forum else "group", "title": "Team", "is_forum": self.forum}

    def topic(self, name):
        return next((thread for thread, each in self.topics.copy().items() if each == name), None)


@dataclass
class Sent:
    """A message of the bot's."""

    id: int
    chat: int
    thread: int | None
    kind: str
    text: str
    html: str
    quiet: bool
    answers: int | None
    buttons: dict
    file: tuple | None
    at: float


class StandinTelegram(ThreadingHTTPServer):
    """`plant(method, fields)` may raise an ApiError. `refusals` has every error that was not planted."""

    daemon_threads = True
    request_queue_size = 100

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Condition()
        self.chats, self.files, self.reactions, self.toasts, self.presses = {}, {}, {}, {}, {}
        self.updates, self.sent, self.refusals, self.calls = [], [], [], []
        self.update_ids, self.ids = itertools.count(900_000), itertools.count(2)
        self.allowed, self.webhook, self.poller, self.plant = ["channel_post"], "", None, None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.lock:
            self.poller = None
            self.lock.notify_all()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A hub that is killed hangs up."""

    # What people do.

    def pair(self, hub):
        hub.set("telegram.api_url", self.url)
        self.write(f"/start {hub.json('telegram', 'setup', input=TOKEN)['code']}")
        self.next("Paired with")

    def group(self, **facts):
        chat = Chat(-1_000_000_000_000 - next(self.ids), **facts)
        return self.chats.setdefault(chat.id, chat)

    def push(self, **update):
        with self.lock:
            self.updates.append({"update_id": next(self.update_ids), **update})
            self.lock.notify_all()

    def write(self, text=None, *, chat=None, thread=None, user=OWNER, reply_to=None, update="message", **more):
        chat = chat or self.chats.setdefault(user["id"], Chat(user["id"]))
        message = self._message(chat, next(self.ids), thread) | {"from": user} | more | ({"text": text} if text else {})
        if earlier := reply_to or thread:  # In a topic, every message replies to the one that opened it.
            message["reply_to_message"] = self._message(chat, earlier, thread)
            message |= {"message_thread_id": thread or earlier} if chat.id < 0 else {}
        self.push(**{update: message})
        return message["message_id"]

    def file(self, data, **facts):
        self.files[file_id := f"file{next(self.ids)}"] = data
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data), **facts}

    def press(self, sent, data, user=OWNER):
        """Returns what the person is then shown."""
        self.presses[press := str(next(self.ids))] = time.time()
        message = self._message(self.chats[sent.chat], sent.id, sent.thread)
        self.push(callback_query={"id": press, "from": user, "chat_instance": "1", "data": data, "message": message})
        eventually(lambda: press in self.toasts, 60)
        return self.toasts[press]

    def find(self, words, after=0):
        return [each for each in self.sent[:] if words in each.text and each.id > after]

    def next(self, words, after=0, within=60):
        try:
            return eventually(lambda: self.find(words, after), within)[0]
        except AssertionError:
            raise AssertionError(f"no {words!r} in {self.sent[-5:]}; refused: {self.refusals}") from None

    def answer_to(self, message_id):
        """Not the sign that it waits, which a slow machine may cause for any message."""
        return eventually(lambda: [each for each in self.said() if each.answers == message_id], 60)[0]

    def said(self):
        return [each for each in self.sent[:] if not each.text.startswith("This waits")]

    def ask(self, text, **manner):
        return self.answer_to(self.write(text, **manner))

    def _message(self, chat, message_id, thread):
        topic = {"message_thread_id": thread, "is_topic_message": True} if thread else {}
        return {"message_id": message_id, "date": int(time.time()), "chat": chat.json(), **topic}

    # What the bot does.

    def call(self, method, fields):
        with self.lock:
            self.calls.append((method, fields, time.time()))
            if self.plant:
                self.plant(method, fields)
            try:
                if method.startswith("send"):
                    return self._send(method.removeprefix("send").lower(), fields)
                return getattr(self, method)(fields)
            except ApiError as error:
                self.refusals += [error.body["description"]] * (error.status != 409)
                raise

    def throttle(self, chat_id, seconds):
        self.chats[chat_id].not_before = time.time() + seconds
        return ApiError(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def _chat(self, fields, counts=True):
        if not (chat := self.chats.get(int(fields["chat_id"]))):
            raise bad("chat not found")
        if chat.moved_to:
            raise bad("group chat was upgraded to a supergroup chat", migrate_to_chat_id=chat.moved_to)
        if chat.shut:
            raise ApiError(403, f"Forbidden: {chat.shut}")
        if counts:  # One a second, with room for calls that the network has bunched, and 20 a minute in a group.
            now, limits = time.time(), [(3, 1.5), *[(20, 60)] * (chat.id < 0)]
            free = max(
                [chat.not_before, *(chat.calls[-most] + span for most, span in limits if len(chat.calls) >= most)]
            )
            if free > now:
                raise self.throttle(chat.id, math.ceil(free - now))
            chat.calls.append(now)
        return chat

    def _thread(self, chat, fields):
        thread = int(fields.get("message_thread_id", 0)) if chat.forum else 0
        if thread and thread not in chat.topics:
            raise bad("message thread not found")
        return thread or None

    def _send(self, kind, fields):
        chat, file = self._chat(fields), fields.get(kind)
        thread, markup = self._thread(chat, fields), fields.get("caption" if file else "text", "")
        text = markup if file else parsed(markup, fields.get("parse_mode"))
        if file and len(file[1]) > UPLOADS[kind]:
            raise ApiError(413, "Request Entity Too Large")
        if file and len(text) > 1024:
            raise bad("message caption is too long")
        if kind == "photo" and not file[1].startswith((b"\x89PNG", b"\xff\xd8")):
            raise bad("IMAGE_PROCESS_FAILED")
        rows = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", [])
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        if not all(0 < len(data.encode()) <= 64 for data in buttons.values()):
            raise bad("BUTTON_DATA_INVALID")
        answers = json.loads(fields.get("reply_parameters", "{}")).get("message_id")
        quiet = fields.get("disable_notification") == "true"
        sent = Sent(next(self.ids), chat.id, thread, kind, text, markup, quiet, answers, buttons, file, time.time())
        self.sent.append(sent)
        return self._message(chat, sent.id, thread)

    def getMe(self, fields):
        return BOT | {"can_read_all_group_messages": False}

    def deleteWebhook(self, fields):
        self.webhook = ""
        return True

    def setMyCommands(self, fields):
        return True

    def getUpdates(self, fields):
        if self.webhook:
            raise ApiError(409, "Conflict: can't use getUpdates method while webhook is active")
        self.allowed = json.loads(fields.get("allowed_updates", json.dumps(self.allowed)))
        self.updates = [each for each in self.updates if each["update_id"] >= int(fields.get("offset", 0))]
        self.poller = mine = object()
        self.lock.notify_all()

        def offered():
            return [each for each in self.updates if each.keys() & self.allowed][: int(fields.get("limit", 100))]

        self.lock.wait_for(lambda: offered() or self.poller is not mine, float(fields.get("timeout", 0)))
        if self.poller is not mine:
            raise ApiError(409, "Conflict: terminated by other getUpdates request")
        return offered()

    def editMessageText(self, fields):
        chat, text = self._chat(fields), parsed(fields["text"], fields.get("parse_mode"))
        sent = next((each for each in self.sent if (each.chat, each.id) == (chat.id, int(fields["message_id"]))), None)
        if not sent:
            raise bad("message to edit not found")
        if sent.html == fields["text"] and not sent.buttons:
            raise bad("message is not modified")
        sent.buttons, sent.text, sent.html = {}, text, fields["text"]
        return self._message(chat, sent.id, sent.thread)

    def setMessageReaction(self, fields):
        self._chat(fields, counts=False)
        (reaction,) = json.loads(fields["reaction"])
        if reaction["emoji"] not in REACTIONS:
            raise bad("REACTION_INVALID")
        self.reactions[int(fields["message_id"])] = reaction["emoji"]
        return True

    def answerCallbackQuery(self, fields):
        if time.time() - self.presses.pop(fields["callback_query_id"], 0) > 150:
            raise bad("query is too old and response timeout expired or query ID is invalid")
        if len(fields.get("text", "")) > 200:
            raise bad("MESSAGE_TOO_LONG")
        self.toasts[fields["callback_query_id"]] = fields.get("text", "")
        return True

    def getFile(self, fields):
        if (data := self.files.get(file_id := fields["file_id"])) is None:
            raise bad("invalid file_id")
        if len(data) > 20 * 2**20:
            raise bad("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"documents/{file_id}"}

    def getChatMember(self, fields):
        if not self._chat(fields, counts=False).admin:
            return {"status": "member", "user": BOT}
        rights = {f"can_{right}": False for right in _RIGHTS.split()}
        return {"status": "administrator", "user": BOT, "is_anonymous": False, "can_manage_topics": True, **rights}

    def _forum(self, fields):
        chat = self._chat(fields)
        if not (chat.forum and chat.admin):
            raise bad("not enough rights to create a topic" if chat.forum else "the chat is not a forum")
        if not 0 < len(fields.get("name", "unchanged")) <= 128:
            raise bad("TOPIC_TITLE_EMPTY")
        return chat

    def createForumTopic(self, fields):
        self._forum(fields).topics[thread := next(self.ids)] = fields["name"]
        return {"message_thread_id": thread, "name": fields["name"], "icon_color": 7322096}

    def editForumTopic(self, fields):
        chat = self._forum(fields)
        chat.topics[self._thread(chat, fields)] = fields["name"]
        return True

    def closeForumTopic(self, fields):
        chat = self._forum(fields)
        chat.closed.add(self._thread(chat, fields))
        return True


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        data = self.server.files.get(unquote(self.path).removeprefix(f"/file/bot{TOKEN}/documents/"))
        self._answer(404 if data is None else 200, data or b"")

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers["Content-Length"] or 0))
        if len(body) < length:
            return
        token, _, method = unquote(self.path).removeprefix("/bot").partition("/")
        try:
            if token != TOKEN:
                raise ApiError(401, "Unauthorized")
            status, reply = 200, {"ok": True, "result": self.server.call(method, self._fields(body))}
        except ApiError as error:
            status, reply = error.status, error.body
        self._answer(status, json.dumps(reply).encode())

    def _fields(self, body):
        kind = self.headers["Content-Type"] or ""
        if not kind.startswith("multipart/"):
            return dict(parse_qsl(body.decode()))
        fields = {}
        for part in body.split(b"--" + kind.partition("boundary=")[2].encode())[1:-1]:
            head, _, data = part[2:-2].partition(b"\r\n\r\n")
            about = message_from_bytes(head, policy=HTTP)
            name = about.get_param("name", header="content-disposition")
            fields[name] = (about.get_filename(), data) if about.get_filename() else data.decode()
        return fields

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
