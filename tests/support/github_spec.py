"""GitHub's published OpenAPI description and sample webhooks, which `scripts/test` fetches."""

import json
from functools import cache

from jsonschema import Draft4Validator, validators

from tests.support.real_clis import TOOLS

PLACEHOLDERS = {"integer": 0, "number": 0, "boolean": False, "array": [], "string": "x"}
FORMATS = {"date-time": "2020-01-01T00:00:00Z", "uri": "https://github.example/x"}


def _load(pattern):
    found = sorted((TOOLS / "github").glob(pattern))
    assert found, "GitHub's description has not been fetched; run ./scripts/test"
    return json.loads(found[-1].read_bytes())


@cache
def description():
    return _load("openapi-*.json")


def sample_webhooks():
    return [(event["name"], payload) for event in _load("webhooks-examples-*.json") for payload in event["examples"]]


def _resolved(schema):
    while "$ref" in schema:
        _, _, section, name = schema["$ref"].split("/")
        schema = description()["components"][section][name]
    return schema


def _nullable(keyword):
    def check(validator, wanted, value, schema):
        if not (value is None and schema.get("nullable")):
            yield from Draft4Validator.VALIDATORS[keyword](validator, wanted, value, schema)

    return check


_Validator = validators.extend(
    Draft4Validator,
    {
        "$ref": lambda validator, _, value, schema: validator.descend(value, _resolved(schema)),
        **{keyword: _nullable(keyword) for keyword in ("type", "enum", "oneOf", "anyOf", "allOf")},
    },
)


def faults(schema, value):
    return [f"{error.json_path}: {error.message[:200]}" for error in _Validator(schema).iter_errors(value)]


def padded(schema, value=...):
    """`value`, with a placeholder for each required field that it leaves out."""
    schema = _resolved(schema)
    if value is None or (value is ... and schema.get("nullable")):
        return None
    for part in schema.get("allOf", ()):
        value = padded(part, value)
    if options := schema.get("oneOf") or schema.get("anyOf"):
        tries = [padded(option, value) for option in options]
        return next((each for each, option in zip(tries, options, strict=True) if not faults(option, each)), tries[0])
    if isinstance(value, list):
        return [padded(schema.get("items", {}), item) for item in value]
    if isinstance(value, dict) or (value is ... and schema.get("type", "object") == "object"):
        given, fields = {} if value is ... else value, schema.get("properties", {})
        names = dict.fromkeys([*given, *schema.get("required", ())])
        return {name: padded(fields.get(name, {}), given.get(name, ...)) for name in names}
    if value is ...:
        return schema.get("enum", [FORMATS.get(schema.get("format"), PLACEHOLDERS[schema["type"]])])[0]
    return value


_COMPLETED = {}


def completed(schema, value):
    """`padded`, and its faults. Polls list the same items again and again, and checking one is slow."""
    if isinstance(value, list) and (items := _resolved(schema).get("items")):
        parts = [completed(items, item) for item in value]
        return [item for item, _ in parts], [fault for _, found in parts for fault in found]
    if (key := (id(schema), json.dumps(value))) not in _COMPLETED:
        _COMPLETED[key] = (whole := padded(schema, value)), faults(schema, whole)
    return _COMPLETED[key]


def _json_schema(part):
    return _resolved(part)["content"]["application/json"]["schema"]


def operation(method, template):
    return description()["paths"][template][method.lower()]


def reply_schema(method, template, status):
    return _json_schema(operation(method, template)["responses"][str(status)])


def request_faults(method, template, query, body):
    described = operation(method, template)
    known = {each["name"]: each["schema"] for each in map(_resolved, described.get("parameters", ()))}
    wrong = [name for name, value in query.items() if value not in known.get(name, {"enum": ()}).get("enum", [value])]
    return wrong + (faults(_json_schema(described["requestBody"]), body) if body else [])


def webhook_schema(event, action):
    return _json_schema(description()["x-webhooks"][f"{event}-{action}".replace("_", "-")]["post"]["requestBody"])
